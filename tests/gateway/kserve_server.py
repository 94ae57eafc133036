"""python -m tests.gateway.kserve_server PORT: a timm model in KServe's own v2 server."""

import sys

import timm
import torch
import uvicorn
from fastapi import FastAPI
from kserve import InferOutput, InferResponse, Model, ModelRepository
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.model_repository_extension import ModelRepositoryExtension
from kserve.protocol.rest.v2_endpoints import register_v2_endpoints

from tests.support.service_client import MODEL


class TimmModel(Model):
    def __init__(self):
        super().__init__("upstream")
        self.network, self.ready = timm.create_model(MODEL, pretrained=True).eval(), True

    async def get_input_types(self):
        return [{"name": "pixels", "datatype": "FP32", "shape": [-1, 3, 224, 224]}]

    async def predict(self, payload, headers=None):
        with torch.inference_mode():
            logits = self.network(torch.tensor(payload.get_input_by_name("pixels").as_numpy()))
        output = InferOutput("logits", list(logits.shape), "FP32", logits.ravel().tolist())
        return InferResponse("1", self.name, [output])


if __name__ == "__main__":
    torch.set_num_threads(1)
    (repository := ModelRepository()).update(TimmModel())
    # KServe's ModelServer would listen on every address.
    register_v2_endpoints(
        app := FastAPI(), DataPlane(repository), ModelRepositoryExtension(repository)
    )
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
