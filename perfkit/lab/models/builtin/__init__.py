"""The built-in models. Each module is one: its `INPUTS` shapes, and `build(shapes)`."""
