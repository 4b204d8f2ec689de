"""The paper's experiments: what it published, the runs that repeat it, and its tables and figures."""
