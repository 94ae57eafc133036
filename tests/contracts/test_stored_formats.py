"""Backward compatibility with the formats that version 0.1.0 stored.

`released/` holds a database dump from that version and the records that it read from the dump.
"""

import gzip
import json
import sqlite3
from contextlib import closing
from dataclasses import fields, make_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine

from defense import BALANCED, STRICT, Detector, SiameseEncoder
from defense.features.encoder import Encoder
from service.admin.ban_details import get_ban_details
from service.admin.facade import Admin
from service.api.dashboard.sample_images import render_samples
from service.db.database import Database
from service.db.repositories import Repositories
from service.enforcement.detector_registry import load_calibrated_profiles
from service.inference.engines import exports
from service.inference.models.loading import load_model
from service.schemas.admin_requests import (
    AccountListQuery,
    AuditListQuery,
    BanListQuery,
    UsageListQuery,
)
from service.settings import Settings
from tests.support.processes import run_postgres
from tests.support.service_client import MODEL

RELEASED_DIRECTORY = Path(__file__).with_name("released")
SECRET = bytes(range(32))
EXPECTED_VERSIONS = ["balanced-1-d2c26c026666", "strict-1-8406d55b05d7"]


@pytest.fixture(params=["sqlite", "postgres"])
def released_settings(request, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "probewall.db")) as connection:
        connection.executescript(
            gzip.decompress((RELEASED_DIRECTORY / "database.sql.gz").read_bytes()).decode()
        )
    if request.param == "sqlite":
        yield Settings(data_dir=tmp_path)
        return
    with run_postgres() as postgres:
        copy_to_postgres(path, postgres.url)
        yield Settings(data_dir=tmp_path, database_url=postgres.url)


def copy_to_postgres(path, url):
    source = create_engine(f"sqlite:///{path}")
    target = create_engine(url.replace("postgresql", "postgresql+psycopg"))
    config, metadata = Config(), MetaData()
    config.set_main_option("script_location", "service:db/migrations")
    with source.connect() as reader, target.begin() as writer:
        config.attributes["connection"] = writer
        command.upgrade(config, "0004")
        metadata.reflect(reader)
        for table in metadata.sorted_tables:
            rows = reader.execute(table.select()).mappings().all()
            if rows and table.name != "alembic_version":
                writer.execute(table.insert(), rows)
    source.dispose()
    target.dispose()


def dump_items(page):
    return [item.model_dump(mode="json") for item in page.items]


def test_released_database_loads_every_record_and_its_calibration(released_settings):
    expected = json.loads((RELEASED_DIRECTORY / "database.json").read_text("utf-8"))
    reference = expected["ban_details"]["reference"]
    with closing(Database(released_settings)) as database:
        repositories = Repositories(database, released_settings, "cli")
        strict = load_calibrated_profiles(database)["strict"]
        assert expected == {
            "api_key": expected["api_key"],
            "account_id": repositories.accounts.find_by_api_key(expected["api_key"]).id,
            "accounts": dump_items(repositories.accounts.list_page(AccountListQuery(q="acc_"))),
            "bans": dump_items(repositories.ban_queries.list_page(BanListQuery(state="all"))),
            "audit": dump_items(repositories.audit.list_page(AuditListQuery())),
            "usage": dump_items(repositories.usage.list_page(UsageListQuery())),
            "ban_details": get_ban_details(repositories, reference).model_dump(mode="json"),
            "strict_thresholds": [strict.ban_threshold, strict.near_duplicate_threshold],
        }
        assert repositories.modes.get_current() == "shadow"
        samples = Admin(database, released_settings, "cli").bans.get_summary(reference).samples
        assert len(render_samples(samples)) == 1


def test_secret_projection_is_unchanged():
    image = (np.arange(64 * 64 * 3) ** 2 % 251).astype(np.uint8).reshape(64, 64, 3)
    embeddings = Encoder(SECRET).extract_features(image).embeddings.values()
    assert [float(embedding[0]) for embedding in embeddings] == pytest.approx(
        [-0.6022, 11.0255, 2.0035, 21.0904], abs=1e-3
    )


def test_detector_version_depends_on_field_values_and_not_on_field_names():
    """Changing a detector version resets the query history of every account."""
    assert [
        Detector(SECRET, profile).version for profile in (BALANCED, STRICT)
    ] == EXPECTED_VERSIONS
    values = {
        f"field_{index}": getattr(BALANCED.near_duplicate_matcher, field.name)
        for index, field in enumerate(fields(BALANCED.near_duplicate_matcher))
    }
    renamed = make_dataclass("Renamed", values)(**values)
    assert (
        Detector(SECRET, replace(BALANCED, near_duplicate_matcher=renamed)).version
        == EXPECTED_VERSIONS[0]
    )
    assert (
        Detector(SECRET, replace(BALANCED, half_life_seconds=1.0)).version != EXPECTED_VERSIONS[0]
    )


def test_fast_engine_export_path_is_unchanged(tmp_path):
    path = exports.get_export_path(tmp_path, load_model(MODEL), "fast")
    assert path.relative_to(tmp_path) == Path("models/fd6fc613e238eb7226c8b3540eba8462-fast.npz")


def test_siamese_encoder_loads_the_released_tensor_names(tmp_path):
    shapes = {0: (32, 3, 3, 3), 2: (32, 32, 3, 3), 6: (64, 32, 3, 3), 8: (64, 64, 3, 3)}
    shapes |= {13: (512, 64), 16: (256, 512)}
    tensors = {f"layers.{index}.weight": torch.zeros(shape) for index, shape in shapes.items()}
    tensors |= {f"layers.{index}.bias": torch.ones(shape[0]) for index, shape in shapes.items()}
    metadata = {"format": "probewall-siamese-1", "input_size": "16"}
    safetensors.torch.save_file(tensors, path := tmp_path / "encoder.safetensors", metadata)
    embedding = SiameseEncoder.load(path, "cpu").embed(np.zeros((32, 32, 3), np.float32))
    assert embedding.tolist() == [1] * 256
