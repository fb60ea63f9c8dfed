"""What rows and milestones wait for."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from .index import ID, id_order
from .memory_bank import UNKNOWN_OUTCOME, Bank, Milestone
from .status_file import Problem, Row, item_key

DONE_OUTCOMES = ("completed", "complete", "done", "delivered", "passed", "accepted", "")
_NOTHING = re.compile(r"(none|nothing|n/a)\b|[-–—]*$", re.IGNORECASE)
# After `;` or `+` prose may follow, so they go on only to what looks like an ID.
_SEPARATOR = re.compile(r"\s*(?:,\s*and\b|,|&|and\b|[;+](?=\s*[A-Za-z]*\d))\s*")


@dataclass(frozen=True)
class Need:
    """A row, a whole milestone (no item), or something that the bank does not hold (no milestone)."""

    milestone: str
    item: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.milestone, self.item)))


def row_id(milestone_id: str, item: str) -> Need:
    return Need(milestone_id, item_key(item))


class Dependencies:
    def __init__(self, bank: Bank) -> None:
        self._bank = bank
        self._known = sorted(bank.used_ids, key=id_order)
        self._names: dict[str, dict[str, str]] = {}

    def of_milestone(self, milestone: Milestone) -> list[Need]:
        needed = []
        for first, last in milestone.entry.ranges:
            between = self._known if first != last else []
            needed += [first, *(n for n in between if id_order(first) < id_order(n) < id_order(last)), last]
        return [Need(name) for name in dict.fromkeys(needed) if name != milestone.id]

    def of_row(self, milestone: Milestone, row: Row) -> list[Need]:
        needs = []
        for said in row.needs:
            rest = item_key(said)
            while not _NOTHING.match(rest):
                need, rest = self._leading_need(milestone, rest)
                needs.append(need)
                rest = re.sub(r"^\s*\([^)]*\)", "", rest)
                if not (separator := _SEPARATOR.match(rest)):
                    break
                rest = rest[separator.end() :]
        return needs

    def _leading_need(self, milestone: Milestone, text: str) -> tuple[Need, str]:
        if found := self._leading_row(milestone, text):
            return found
        if (match := re.match(rf"({ID})\b(/?)", text)) and match[1] in self._bank.used_ids:
            other, rest = self._bank.milestones.get(match[1]), text[match.end() :]
            if other and (found := self._leading_row(other, rest if match[2] else text)):
                return found
            if not (other and match[2]):  # a whole milestone, or a row of one that is retired
                return Need(match[1]), re.sub(r"^[^\s,;]*", "", rest) if match[2] else rest
        unknown = re.split(r"[,;]|\.(?:\s|$)", text, maxsplit=1)[0] or text
        return Need("", unknown), text[len(unknown) :]

    def _leading_row(self, milestone: Milestone, text: str) -> tuple[Need, str] | None:
        """The longest item that the text starts with. An item may also go by its first word, as `T1` for `T1 Parse`."""
        if milestone.id not in self._names:
            keys = [item_key(row.item) for row in milestone.rows]
            labels = {key.split()[0].rstrip(".:)"): key for key in reversed(keys) if re.match(r"\S*\d", key)}
            self._names[milestone.id] = labels | {key: key for key in keys}
        names = self._names[milestone.id]
        for end in reversed([match.start() for match in re.finditer(r"[\s,;()]|\.(?!\w)|$", text)]):
            if text[:end] in names:
                return Need(milestone.id, names[text[:end]]), text[end:]
        return None

    def is_met(self, need: Need, done: Collection[Need] = ()) -> bool:
        if need in done:
            return True
        if milestone := self._bank.milestones.get(need.milestone):
            if need.item:
                return all(row.state == "completed" for row in milestone.find(need.item))
            return milestone.finished
        return self._bank.retired.get(need.milestone, UNKNOWN_OUTCOME) in DONE_OUTCOMES

    def unmet(self, milestone: Milestone, row: Row, done: Collection[Need] = ()) -> list[Need]:
        """What the row waits for, supposing that `done` are finished by then."""
        needs = self.of_milestone(milestone) + self.of_row(milestone, row)
        hidden = [Need("", f"whatever {problem.file} says, which cannot be read") for problem in self._bank.unreadable]
        return hidden + [need for need in needs if not self.is_met(need, done)]

    def ready_rows(self, milestone: Milestone) -> list[Row]:
        if milestone.cancelled:
            return []
        waiting = (row for row in milestone.rows if row.state in ("pending", "in_progress"))
        return [row for row in waiting if len(milestone.find(row.item)) == 1 and not self.unmet(milestone, row)]

    def problems(self) -> list[Problem]:
        """Dependencies of open work that name nothing, and cycles."""
        problems, waits_for, places = [], dict[Need, list[Need]](), {}
        for milestone in (milestone for milestone in self._bank.milestones.values() if milestone.open_rows):
            whole, needs = Need(milestone.id), self.of_milestone(milestone)
            places[whole] = (self._bank.index_path, milestone.entry.line)
            waits_for[whole] = needs + [row_id(milestone.id, row.item) for row in milestone.open_rows]
            unknown = [(whole, need) for need in needs if need.milestone not in self._known]
            for row in milestone.open_rows:
                own, row_needs = row_id(milestone.id, row.item), self.of_row(milestone, row)
                places[own], waits_for[own] = (row.file, row.line), row_needs + needs
                # A blocked row's note may well name something outside the project.
                unknown += [(own, need) for need in row_needs if not need.milestone and row.state != "blocked"]
            for own, need in unknown:
                problems.append(Problem(*places[own], f"{own} depends on {str(need)!r}, which is no row or milestone"))
        while cycle := _cycle(waits_for):
            problems.append(Problem(*places[cycle[0]], f"dependency cycle: {' -> '.join(map(str, cycle))}"))
            waits_for = {need: needs for need, needs in waits_for.items() if need not in cycle}
        return problems


def _cycle(waits_for: dict[Need, list[Need]]) -> list[Need]:
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []
