"""Finds what a person has typed that the button they pressed would not send.

A ticket's page is one form, so every button brings all of its text along.
"""

from orchestrator.ui.web.controls import controls_of
from orchestrator.ui.web.posted import Posted
from schemas.attentions import Attention
from schemas.forms.editing import editable

_MESSAGE, _FILES, _NOTE = "your message", "your files", "your note"
_ANSWER, _EDITS, _COMMENTS = "your answer", "your edits", "your comments"
_SENT_BY = {
    "message": (_MESSAGE, _FILES),
    "interrupt": (_MESSAGE, _FILES),
    "remark": (_MESSAGE,),
    "retry": (_MESSAGE,),
    "answer": (_ANSWER,),
    "approve": (_NOTE, _EDITS),
    "similar": (_NOTE,),
    "always": (_NOTE,),
    "resume": (_MESSAGE,),
    "reject": (_NOTE, _COMMENTS),
}


def typed_arguments(attention: Attention, posted: Posted) -> dict[str, str]:
    shown = editable(attention.action.args) if attention.action else {}
    return {name: posted.get(f"argument{position}", text) for position, (name, text) in enumerate(shown.items())}


def left_behind(button: str, posted: Posted, attention: Attention | None) -> list[str]:
    typed = {
        _MESSAGE: bool(posted["message"].strip()),
        _FILES: bool(posted.body.files or posted["had_files"]),
        _NOTE: bool(posted["note"].strip()),
        _COMMENTS: bool(posted.placed_comments() or posted["comments"].strip()),
    }
    if attention and attention.kind == "question":
        typed[_ANSWER] = any(control.is_changed(posted) for control in controls_of(attention.form))
    if attention and attention.action:
        typed[_EDITS] = typed_arguments(attention, posted) != editable(attention.action.args)
    # A page that has come back cannot have its files chosen already.
    sent = [what for what in _SENT_BY.get(button, ()) if what != _FILES or posted.body.files]
    return [what for what, is_typed in typed.items() if is_typed and what not in sent]
