"""The executor that runs tasks on RQ workers, and the worker."""
