"""Whether two outputs agree, and how far they may lie apart."""
