"""Maps the class names of a dataset to a model's output indexes."""

from timm.data.imagenet_info import ImageNetInfo

from service.inference.models.metadata import ModelMetadata


def build_label_index(metadata: ModelMetadata) -> dict[str, int]:
    """Map each label to its output index. An ImageNet model also gets the WordNet ids as keys."""
    label_index = {label: index for index, label in enumerate(metadata.labels)}
    imagenet = ImageNetInfo()
    if metadata.labels == list(map(imagenet.index_to_description, range(imagenet.num_classes()))):
        label_index |= {name: index for index, name in enumerate(imagenet.label_names())}
    return label_index
