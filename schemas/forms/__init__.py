"""The forms of questions. `forms.py` defines them, and checks each value with `validation.py`.

`typed.py` turns what a person typed or picked into values, and `editing.py` lets them edit an action's arguments.
"""
