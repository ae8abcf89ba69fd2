"""Feishu and Lark, over their long connection.

`listener.py` is the process in which their library keeps that connection. `connection.py` serves its events and makes
the requests, and `cards.py` draws cards and reads their forms.
"""
