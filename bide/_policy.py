"""The start of the process for Python policies. It is here for the same reason as `_flow.py`."""

from orchestrator.policy.child import main

if __name__ == "__main__":
    main()
