"""The routes of the pages. `lists.py` and `ticket.py` show things, and `acting.py` and `writing.py` change them."""
