"""Collects the evidence for a ban, and the other accounts of its campaign."""

import numpy as np

from defense.similarity.campaigns import find_campaign
from service.db.query_samples import QuerySampleRepository
from service.db.repositories import Repositories
from service.images.thumbnails import deserialize_vectors
from service.schemas.admin_requests import AccountListQuery
from service.schemas.admin_responses import BanDetails


def get_ban_details(repositories: Repositories, reference: str) -> BanDetails:
    """Raise NotFoundError if there is no ban `reference`."""
    ban = repositories.ban_queries.get(reference)
    other_ids = _find_campaign_account_ids(repositories.query_samples, reference) - {ban.account_id}
    return BanDetails(
        **dict(ban),
        clues=repositories.ban_queries.list_evidence(reference),
        campaign=repositories.accounts.list_page(AccountListQuery(), only_ids=other_ids).items,
        campaign_size=len(other_ids),
    )


def _find_campaign_account_ids(samples: QuerySampleRepository, reference: str) -> set[str]:
    own_ids = [sample.id for sample in samples.list_for_ban(reference) if sample.fingerprint]
    if not own_ids or not (nearby := samples.list_nearby_fingerprints(own_ids[-1])):
        return set()
    sample_ids, account_ids, fingerprints = zip(*nearby, strict=True)
    is_linked = find_campaign(deserialize_vectors(list(fingerprints)), np.isin(sample_ids, own_ids))
    return {account_ids[index] for index in is_linked.nonzero()[0]}
