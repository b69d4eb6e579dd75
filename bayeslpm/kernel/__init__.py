"""The compiler: from a PyTensor formula to machine code. It knows no model."""
