"""The back end that generates machine code for this CPU with LLVM."""
