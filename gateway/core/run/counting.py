"""How many tokens a request's first round would have. Nothing is run, decided or stored."""

from gateway.core.catalog.offer import Offer
from gateway.core.journal.journals import Journals
from gateway.core.memory import outlines
from gateway.core.memory.fingerprints import fingerprints_of
from gateway.core.memory.lookup import HistoryLookup
from gateway.core.memory.recognition_keys import RecognitionKeys
from gateway.core.messages.message import USER
from gateway.core.request import RunRequest
from gateway.core.run.prompting import Prompter
from gateway.core.sign_in import codes
from gateway.core.snapshot import Snapshot


async def count_tokens(request: RunRequest, snapshot: Snapshot, journals: Journals) -> int:
    """The count includes the gateway's tools, and the hidden rounds of the earlier turns."""
    ask, budget = request.ask, snapshot.model.traits(request.model).budget
    offer = Offer(ask, snapshot.toolbox.catalog, request.scope, budget, request.unwrap)
    prints = await fingerprints_of(request)
    lookup = HistoryLookup(request, prints, RecognitionKeys(request, prints), snapshot.wording)
    history = await lookup.history(
        journals, await journals.find(lookup.keys), None, has_tools=bool(offer.tools)
    )
    if snapshot.sign_ins is not None:
        history.visible = [codes.replaced(one, "") if one.role == USER else one for one in history.visible]
    transcript = await outlines.transcript_of(history, (), snapshot.limits.max_restored_chars, journals)
    if transcript.names_a_result:
        offer.include_reader()
    prompt = await Prompter(request, offer, snapshot, journals).prompt(transcript)
    return await snapshot.model.count_tokens(prompt)
