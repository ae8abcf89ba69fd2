"""The front ends: the command line, the cockpit and the web. They are thin, and work only through the service."""
