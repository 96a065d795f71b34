"""The bf16 placement lab: model graphs, the passes over them, and the engines that run them."""
