"""Track the speed of GPU kernels across commits. The offered interface is the command line and the JSON API."""
