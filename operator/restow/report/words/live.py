"""Words for `--rules` on live objects."""

from restow.report.words import Words

WORDS: Words = {
    "writes-back": (
        "The next apply by {writers:list} writes the old shape back, or fails.",
        "First convert those manifests to {target}, in their folder:",
    ),
    "clients-erase": (
        "Writes by {managers:list} go through a version that has no place for the moved values, so the next "
        "one would erase them.",
        "Stop that client until it uses {target}.",
    ),
    "manager": "the manager {name}",
    "keeps-writing": (
        "Objects keep coming back in the old shape, by {writers:list}. The CRD has a place for both shapes "
        "until this is finished, so nothing is lost.",
        "Convert that writer's manifests, or suspend it, and run this again.",
    ),
    "webhook-must-go": (
        "Its conversion webhook is dead, and objects may be stored in a version that needs it.",
        "restow upgrade removes it, and converts them by these rules before the release is applied.",
    ),
    "stands-in": "The rules stand in for the dead webhook. They can be tried only once it is gone, and an "
    "object that they cannot convert then stops the upgrade, with all its values kept.",
    "in-place": (
        "The conversion webhook is dead, and the rules change {paths:paths} in place. Nothing shows which "
        "objects the webhook has converted already.",
        "Bring it back. restow webhook can serve the same rules at its address.",
    ),
    "unfinished": (
        "A run with --rules has begun to move these objects, and the CRD has a place for both shapes.",
        "Finish it with the same command and the same rules.",
    ),
}
