"""Small random nets, compared with MindSpore. Importing a module enters its kinds of net."""

from converters.mindspore_sweep import arranging, elementwise, layers  # noqa: F401
