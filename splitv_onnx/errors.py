"""The exceptions and the warning that the package raises on purpose."""


class SplitVError(Exception):
    """A failure whose message is meant for the user."""


class ModelError(SplitVError, ValueError):
    """The model is unreadable, or has a fault with no single right repair."""


class UsageError(SplitVError, ValueError):
    """The call is wrong: an unknown option, a bad shape, a mismatched input."""


class VerificationError(SplitVError):
    """Two models that should agree do not."""


class UnavailableError(SplitVError, RuntimeError):
    """Something that the call needs is not installed: a framework, a provider, the kernel."""


class SplitVWarning(UserWarning):
    """The call succeeded, but with a limit that the user should know."""
