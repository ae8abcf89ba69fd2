"""`bide inbox` on a real pseudo-terminal."""

from bide import Action, Ask, Blocked, Ready
from support.embedded import script, settle
from support.steps import COLOUR, DEPLOY, act

CLEAR_LINE, CTRL_D = "\x15", "\x04"


async def test_a_form_is_asked_field_by_field_and_again_after_a_bad_value(app, terminal, ticket_that):
    await ticket_that(Ask(prompt="Which?", form=COLOUR))
    walk = terminal("inbox").choose("red").expect("press Enter first").choose("")
    walk.reply("\ncolour: ", "").expect("is required").reply("\ncolour: ", "green").expect("is not offered")
    walk.reply("\ncolour: ", " Blue").reply("\nsize: ", "").expect("No scheduler is running").finish()
    assert (await app.show(1)).state == {"colour": "blue", "size": 3}


async def test_a_password_is_hidden_as_it_is_typed_and_cannot_be_edited_into_stars(open_app, terminal, asking):
    await asking(token={"type": "string", "format": "password"})
    assert "hunter2" not in terminal("inbox").choose("a").reply("\ntoken: ", "hunter2-hunter2").finish().raw
    executor = script(act(Action(tool="login", args={"line": "login hunter2-hunter2"}), []))
    await settle(await open_app(scripted=executor))
    assert executor.seen[0][0]["values"] == {"token": "hunter2-hunter2"}
    walk = terminal("inbox").choose("e").reply("\nline: login ***", " --now").expect("masked password")
    assert "hunter2" not in walk.choose("q").finish().raw


async def test_enter_and_space_never_approve(app, terminal, ticket_that):
    await ticket_that(act(DEPLOY, []))
    await ticket_that(Ready())
    terminal("inbox").choose("").choose(" ").expect("2 waiting for you").finish()
    assert len(await app.inbox()) == 2


async def test_keys_pressed_before_a_card_appears_are_dropped(app, terminal, ticket_that):
    await ticket_that(act(DEPLOY, []))
    await ticket_that(Ready())
    terminal("inbox").press("a\n").expect("1.1 approval").choose("s\na").expect("2.1 review").choose("q").finish()
    assert len(await app.inbox()) == 2


async def test_an_edit_starts_from_the_arguments_and_needs_a_yes(open_app, terminal, ticket_that):
    await ticket_that(act(DEPLOY, []))
    walk = terminal("inbox")
    for replicas, confirmation in [(9, ""), (5, "y")]:
        walk.choose("e").reply("\ntarget: staging", "-2").reply("\nreplicas: 2", f"{CLEAR_LINE}{replicas}")
        walk.reply("(y/n) ", confirmation)
    walk.finish()
    ran = []
    await settle(await open_app(scripted=script(act(DEPLOY, ran))))
    assert ran == [{"target": "staging-2", "replicas": 5}]


async def test_similar_commands_are_shown_and_then_allowed(open_app, terminal, ticket_that):
    first, second = (Action(tool="shell", args={"command": f"ruff check {path}"}) for path in ("src", "tests"))
    await ticket_that(act(first, []))
    terminal("inbox").expect("similar").choose("l").finish()
    ran = []
    await settle(await open_app(scripted=script(act(second, ran))))
    assert ran == [second.args]


async def test_a_rejection_and_a_message_carry_their_text(app, terminal, ticket_that):
    await ticket_that(Ready())
    await ticket_that(Blocked(reason="Stuck"))
    terminal("inbox").choose("r").reply("change? ", "Shorter").choose("m").reply("Message: ", "Go on").finish()
    assert ("rejected", "Shorter") in [(event.type, event.text) for event in await app.log(1)]
    assert ("said", "Go on") in [(event.type, event.text) for event in await app.log(2)]


async def test_a_card_that_was_decided_elsewhere_says_by_whom(app, terminal, ticket_that):
    await ticket_that(Blocked(reason="Stuck"))
    walk = terminal("inbox").expect("1.1 blocked")
    await app.resume(1, by="the-other-terminal")
    walk.choose("x").expect("already released by the-other-terminal").finish()
    assert (await app.show(1)).phase == "working/queued"


async def test_leaving_halfway_through_a_form_changes_nothing(app, terminal, ticket_that):
    before = await ticket_that(Ask(prompt="Which?", form=COLOUR))
    terminal("inbox").choose("a").reply("\ncolour: ", "red").expect("\nsize: ").press(CTRL_D).finish()
    assert await app.show(1) == before
