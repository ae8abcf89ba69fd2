"""Policies, and the verdicts that they give. The only place that decides how strongly to suspend."""
