"""Studies built on the public verbs: the demo, reproduction, timing, figures and reports."""
