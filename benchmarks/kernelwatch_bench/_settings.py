"""The one setting that measuring needs from kernelwatch.toml."""

import tomllib
from pathlib import Path

from asv.util import UserError

_FILE = Path("kernelwatch.toml")


def package_path() -> Path:
    """Return the package under test, from the project's root. asv makes that the current folder."""
    try:
        package = tomllib.loads(_FILE.read_text(encoding="utf-8-sig")).get("package")
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {_FILE}, which belongs beside asv.conf.json: {error}") from error
    if not isinstance(package, str) or not Path(package).name.isidentifier() or Path(package).is_absolute():
        raise UserError(f'{_FILE} must give the package under test by its path in git: package = "src/my_kernels"')
    return Path(package)
