"""What the user's own files tell a conversation to do. If a commit changes that, the model must hear of it."""

from ...receipts.ids import ConversationId
from ...receipts.plan import Proposal
from ...sandbox.git import Git
from ..bank.memory_bank import Bank
from ..briefing.rule_files import folder_rules, root_rules
from ..text import clip, fenced, section


def specification(bank: Bank, milestone: str) -> str:
    return section(f"Specification of {milestone}", clip(bank.specification(milestone).strip().lstrip("# "), 12_000))


def rule_sections(rules: dict[str, str]) -> list[str]:
    return [section(f"The rules in {path}", fenced(clip(text, 12_000), "markdown")) for path, text in rules.items()]


def instructions(git: Git, commit: str, bank: Bank, proposal: Proposal, conversation: ConversationId) -> list[str]:
    row_id, milestone = conversation.row, bank.milestones.get(conversation.milestone)
    globs = proposal.row(row_id).scope if row_id else proposal.milestone(conversation.milestone).fix_scope
    rows = milestone.find(row_id.item) if milestone and row_id else []
    rules = root_rules(git, commit) | folder_rules(git, commit, git.files(commit), globs)
    return [
        *(section("Your row", row.text) for row in rows),
        specification(bank, conversation.milestone),
        *rule_sections(rules),
    ]
