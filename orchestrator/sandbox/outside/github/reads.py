"""Tells whether a request to GitHub's API only reads the project's own repository. What is not known to, does not."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, unquote

from graphql import (
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLError,
    InlineFragmentNode,
    OperationDefinitionNode,
    OperationType,
    SelectionSetNode,
    parse,
    value_from_ast_untyped,
)

from schemas.values import JsonObject

IsOwn = Callable[[str], bool]

_OF_A_REPOSITORY = re.compile(
    r"/repos/([\w.-]+/[\w.-]+)(/?|/(issues|pulls|commits|comments|check-runs|check-suites|statuses|branches|tags|labels"
    r"|milestones|assignees|releases|contents|readme|compare|git|languages|license|contributors"
    r"|actions/(runs|jobs|workflows|artifacts))(/.*)?)"
)
"""Its hooks, keys, variables and alerts are left out, since they can have secrets."""
_OF_NOBODY = ("/", "/meta", "/rate_limit")
_SEARCHES = ("/search/issues", "/search/code", "/search/commits")
_MOST_TOKENS, _MOST_FIELDS = 20_000, 20_000

_WITHIN = {
    *("issue", "issues", "issueOrPullRequest", "pullRequest", "pullRequests", "associatedPullRequests", "comments"),
    *("reviews", "latestReviews", "latestOpinionatedReviews", "reviewThreads", "reviewRequests", "pullRequestReview"),
    *("replyTo", "timelineItems", "files", "labels", "label", "milestone", "milestones", "reactionGroups", "reactions"),
    *("commits", "commit", "originalCommit", "mergeCommit", "potentialMergeCommit", "history", "authors", "parents"),
    *("statusCheckRollup", "status", "contexts", "checkSuite", "checkSuites", "checkRuns", "annotations", "steps"),
    *("checkRunCountsByState", "statusContextCountsByState", "workflowRun", "workflow", "location", "start", "end"),
    *("defaultBranchRef", "baseRef", "ref", "refs", "target", "object", "tree", "entries", "branchProtectionRule"),
    *("autoMergeRequest", "mergeQueue", "mergeQueueEntry", "releases", "release", "latestRelease", "releaseAssets"),
    *("issueTemplates", "pullRequestTemplates", "licenseInfo", "primaryLanguage", "languages", "repositoryTopics"),
    *("discussion", "discussions", "discussionCategories", "category", "answer", "replies"),
    *("topic", "codeOfConduct", "contactLinks", "fundingLinks", "issueType", "subIssuesSummary"),
}
"""The fields that lead from one part of a repository to another part of the same."""
_LEADING_OUT = {
    *("author", "editor", "actor", "user", "users", "owner", "creator", "committer", "mergedBy", "resolvedBy"),
    *("enabledBy", "assignees", "assignedActors", "assignableUsers", "mentionableUsers", "watchers", "participants"),
    *("requestedReviewer", "organization", "app", "repository", "headRepository", "headRepositoryOwner", "parent"),
    *("templateRepository", "source", "subject", "closingIssuesReferences", "closedByPullRequestsReferences"),
    *("subIssues", "blockedBy", "blocking", "projectItems", "projectCards", "project", "column", "fieldValueByName"),
}
"""These may lead to a person or to another repository, of which only what is in `_NAMES` may be read."""
_NAMES = {
    *("id", "databaseId", "__typename", "login", "name", "email", "slug", "nameWithOwner", "number", "title", "state"),
    *("url", "sshUrl", "isPrivate", "viewerPermission", "hasIssuesEnabled", "hasWikiEnabled", "description", "date"),
    *("totalCount", "hasNextPage", "endCursor", "cursor", "optionId", "mergeCommitAllowed", "rebaseMergeAllowed"),
    "squashMergeAllowed",
}
_OF_A_LIST = ("nodes", "edges", "node", "pageInfo")


def is_an_own_read(method: str, target: str, is_own: IsOwn) -> bool:
    """This is for every route but GraphQL's."""
    path, _, query = target.partition("?")
    steps = unquote(path).replace("\\", "/").split("/")
    if method not in ("GET", "HEAD") or {".", ".."}.intersection(steps) or "%25" in path or "#" in target:
        return False
    if path in _SEARCHES:
        wanted = parse_qs(query).get("q", [])
        return len(wanted) == 1 and _searches_only_its_own(wanted[0], is_own)
    found = _OF_A_REPOSITORY.fullmatch(path)
    # A name with a colon compares with a fork.
    return path in _OF_NOBODY or (
        found is not None and is_own(found[1]) and not (found[3] == "compare" and ":" in unquote(path))
    )


def _searches_only_its_own(words: str, is_own: IsOwn) -> bool:
    """Several such qualifiers would widen the search, and so would an OR beside the one that names the repository."""
    places = re.findall(r"(?i)\b(repo|org|user|owner):\s*([^\s()]*)", words)
    outermost = re.sub(r'"[^"\\]*"', '""', words)
    while (shorter := re.sub(r"\([^()]*\)", "_", outermost)) != outermost:
        outermost = shorter
    is_plain = not re.search(r"[()\\]|\b(OR|NOT)\b", outermost) and outermost.count('"') % 2 == 0
    is_bound = any(word.startswith("repo:") for word in outermost.split())
    return is_plain and is_bound and all(kind == "repo" and is_own(name) for kind, name in places)


@dataclass
class Query:
    """What a request in GraphQL would do."""

    mutations: list[str] = field(default_factory=list)
    is_an_own_read: bool = False
    leading_out: set[str] = field(default_factory=set)
    """The keys in its answer under which things may not be the repository's own."""

    def own_things(self, answer: Any) -> Iterator[JsonObject]:
        """Yield what the answer to an own read has of the repository's issues, pull requests and so on."""
        if isinstance(answer, list):
            for item in answer:
                yield from self.own_things(item)
        elif isinstance(answer, dict):
            if isinstance(answer.get("id"), str):
                yield answer
            yield from self.own_things([item for key, item in answer.items() if key not in self.leading_out])


def read_query(body: Any, is_own: IsOwn, own_ids: Collection[str]) -> Query:
    """`own_ids` are those that earlier own reads have returned."""
    if not (isinstance(body, dict) and isinstance(body.get("query"), str)):
        return Query()
    try:
        return _Reader(body, is_own, own_ids).query
    except (GraphQLError, RecursionError, LookupError):
        return Query()


class _Reader:
    def __init__(self, body: JsonObject, is_own: IsOwn, own_ids: Collection[str]) -> None:
        definitions = parse(body["query"], no_location=True, max_tokens=_MOST_TOKENS).definitions
        fragments = [it for it in definitions if isinstance(it, FragmentDefinitionNode)]
        operations = [it for it in definitions if isinstance(it, OperationDefinitionNode)]
        self._fragments = {it.name.value: it.selection_set for it in fragments}
        self._variables = body["variables"] if isinstance(body.get("variables"), dict) else {}
        self._is_own, self._own_ids, self._visited, self.query = is_own, own_ids, 0, Query()
        roots = [(it.operation, root) for it in operations for root in self._fields(it.selection_set)]
        self.query.mutations = [root.name.value for kind, root in roots if kind != OperationType.QUERY]
        is_plain = len(self._fragments) == len(fragments) and not self.query.mutations
        self.query.is_an_own_read = is_plain and all(self._starts_within(root) for _, root in roots)

    def _fields(self, selections: SelectionSetNode | None) -> Iterator[FieldNode]:
        for selection in selections.selections if selections else ():
            self._visited += 1
            if self._visited > _MOST_FIELDS:
                raise GraphQLError("It has too many fields.")
            if isinstance(selection, FieldNode):
                yield selection
            elif isinstance(selection, InlineFragmentNode):
                yield from self._fields(selection.selection_set)
            elif isinstance(selection, FragmentSpreadNode):
                yield from self._fields(self._fragments[selection.name.value])

    def _arguments(self, node: FieldNode) -> JsonObject:
        given = {it.name.value: value_from_ast_untyped(it.value, self._variables) for it in node.arguments or ()}
        if len(given) != len(node.arguments or ()):
            raise GraphQLError("An argument is given twice.")
        return given

    def _starts_within(self, root: FieldNode) -> bool:
        given = self._arguments(root)
        match root.name.value:
            case "repository":
                return self._is_own(f"{given.get('owner')}/{given.get('name')}") and self._stays_within(root)
            case "node":
                return str(given.get("id")) in self._own_ids and self._stays_within(root)
            case "search":
                is_for_issues = str(given.get("type")).startswith("ISSUE")
                is_bound = _searches_only_its_own(str(given.get("query")), self._is_own)
                return is_for_issues and is_bound and self._stays_within(root)
            case "viewer":
                self.query.leading_out.add((root.alias or root.name).value)
                return all(it.name.value in ("login", "id", "databaseId") for it in self._fields(root.selection_set))
            case name:
                return name in ("__type", "__schema", "__typename", "rateLimit")

    def _stays_within(self, node: FieldNode) -> bool:
        for inner in self._fields(node.selection_set):
            name = inner.name.value
            if inner.selection_set is None:
                # These are remembered from an answer, so no text that a stranger wrote may be given their names.
                is_disguised = inner.alias is not None and inner.alias.value in {"id", "url", "number", "name"} - {name}
                is_allowed = name != "tempCloneToken" and not is_disguised
            elif name in _LEADING_OUT:
                self.query.leading_out.add((inner.alias or inner.name).value)
                is_allowed = self._only_names(inner)
            else:
                is_allowed = (name in _WITHIN or name in _OF_A_LIST) and self._stays_within(inner)
            if not is_allowed:
                return False
        return True

    def _only_names(self, node: FieldNode) -> bool:
        if node.name.value != "fieldValueByName" and self._arguments(node).keys() & {"name", "login", "number"}:
            return False
        return all(
            (it.name.value in (*_LEADING_OUT, *_OF_A_LIST, "defaultBranchRef") and self._only_names(it))
            if it.selection_set
            else it.name.value in _NAMES
            for it in self._fields(node.selection_set)
        )
