"""Says how well this machine and this project can be measured."""
