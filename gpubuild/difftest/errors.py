"""The errors of differential testing."""


class CannotRunError(Exception):
    """A shader cannot be run on this device. The message is the reason."""


class DeviceLostError(Exception):
    """A shader crashed or hung the device, which cannot be used again."""
