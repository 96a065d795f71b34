"""A torch module and its example inputs, from the function that `module:callable` names."""
