"""What Slack and Feishu share. `connection.py` gives each ticket a thread and obeys listed people, and `controls.py`
says which buttons and fields a card has.
"""
