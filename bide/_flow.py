"""The start of a flow's process. It is here so that `bide` is imported before the user's modules can hide ours."""

from executors.python.child import main

if __name__ == "__main__":
    main()
