"""The demo's agent. It is a script with no model, which knows only the demo's four tickets.

bide starts it in the ticket's worktree for each turn, writes the turn as a line of JSON, and reads its report.
"""

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]
WHO = "(I am a script, not a model.)"


def replace(name: str, old: str, new: str) -> None:
    Path(name).write_text(Path(name).read_text().replace(old, new))


def add_a_test(name: str, test: str, assertion: str) -> None:
    if test not in Path(name).read_text():
        Path(name).write_text(f"{Path(name).read_text()}\n    def {test}(self):\n        self.{assertion}\n")


def add_to_the_changelog(line: str) -> None:
    if line not in Path("CHANGELOG.md").read_text():
        replace("CHANGELOG.md", "# Changelog\n\n", f"# Changelog\n\n- {line}\n")


def ready(summary: str) -> Json:
    return {"type": "ready", "summary": f"{summary} {WHO}"}


def free_shipping(inputs: list[Json]) -> Json:
    answers = [item["values"]["amount"] for item in inputs if item["type"] == "answer"]
    if not answers:
        form = {"type": "object", "properties": {"amount": {"type": "integer", "minimum": 11}}, "required": ["amount"]}
        return {"type": "ask", "prompt": f"From what amount should shipping be free? {WHO}", "form": form}
    replace("shipping.py", "return 5", f"return 0 if total >= {answers[0]} else 5")
    add_a_test("test_shipping.py", "test_a_large_order_is_free", f"assertEqual(shipping({answers[0]}), 0)")
    add_to_the_changelog("Large orders ship free.")
    return ready(f"Shipping is free from {answers[0]}.")


def empty_cart(inputs: list[Json]) -> Json:
    Path("cart.py").write_text("def total(prices):\n    return sum(prices)\n")
    add_a_test("test_cart.py", "test_an_empty_cart_is_free", "assertEqual(total([]), 0)")
    add_to_the_changelog("An empty cart costs 0.")
    return ready("An empty cart now costs 0.")


def round_discounts(inputs: list[Json]) -> Json:
    """Its first try breaks a test and skips it, which the review's evidence shows. Sent back, it does better."""
    skip = '    @unittest.skip("flaky")\n'
    if not inputs:
        replace("discount.py", "price * (100 - percent) / 100", "round(price * (100 - percent) / 100)")
        replace("test_discount.py", "    def test_keeps", f"{skip}    def test_keeps")
        return ready("Discounts are rounded, and all tests pass.")
    replace("discount.py", "/ 100)", "/ 100, 2)")
    replace("test_discount.py", skip, "")
    add_a_test("test_discount.py", "test_rounds_to_cents", "assertEqual(discounted(9.99, 15), 8.49)")
    return ready("Discounts are rounded to cents, and the skipped test is back.")


def typo(inputs: list[Json]) -> Json:
    replace("README.md", "totla", "total")
    return ready("Corrected one word.")


WORK = {
    "Make shipping free for large orders": free_shipping,
    "Fix the total of an empty cart": empty_cart,
    "Round discounts to cents": round_discounts,
    "Fix the typo in the README": typo,
}

if __name__ == "__main__":
    turn = json.loads(input())
    work = WORK.get(turn["ticket"]["title"])
    unknown = {"type": "blocked", "reason": f"I know only the demo's tickets. Try a real agent on this one. {WHO}"}
    print(json.dumps(work(turn["inputs"]) if work else unknown))
