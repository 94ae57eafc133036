"""The held-out kinds, by category and name."""

from benchmarks.outcomes.benign.encoding import Format
from benchmarks.outcomes.benign.held_out import (
    capture,
    cutouts,
    editors,
    environment,
    evaluation,
    off_task,
    photos,
    templates,
)
from benchmarks.outcomes.benign.kind import Category, UploadGenerator
from benchmarks.outcomes.benign.streams import (
    create_edit_generator,
    create_generator,
    create_shuffled_file_generator,
)

GENERATORS: dict[Category, dict[str, UploadGenerator]] = {
    Category.DISTINCT_PHOTOS: {
        "on-task photos": create_shuffled_file_generator("photos"),
        "phone photos": photos.generate_phone_photos,
        "WebP thumbnails": photos.generate_webp_thumbnails,
        "object detector crops": create_generator(photos.render_detection_crops, Format.JPEG),
    },
    Category.OFF_TASK: {
        "pencil sketches": create_generator(off_task.render_sketches, Format.PNG),
        "spectrograms": create_generator(off_task.render_spectrograms, Format.PNG),
        "thermal false color": create_generator(off_task.render_thermal_images, Format.JPEG),
        "matrix barcodes": create_generator(off_task.render_matrix_barcodes, Format.PNG),
    },
    Category.VIDEO: {
        "low-light chroma noise": create_edit_generator(environment.render_low_light, Format.PNG),
        "changing colored light": create_edit_generator(
            environment.render_colored_light, Format.JPEG
        ),
        "rain": create_edit_generator(environment.render_rain, Format.JPEG),
        "heat shimmer": create_edit_generator(environment.render_heat_shimmer, Format.PNG),
        "time-lapse": create_edit_generator(environment.render_time_lapse, Format.JPEG),
        "burst photos": create_edit_generator(capture.render_burst, Format.JPEG),
        "pan-tilt patrol": create_edit_generator(capture.render_patrol, Format.JPEG),
        "packet loss": create_edit_generator(capture.render_packet_loss, Format.UINT8),
    },
    Category.EDITS: {
        "learned watermarks": create_edit_generator(editors.embed_learned_watermarks, Format.PNG),
        "progressive renders": create_edit_generator(editors.render_progressively, Format.PNG),
        "diffusion previews": create_edit_generator(editors.render_diffusion_previews, Format.JPEG),
        "inpainting candidates": create_edit_generator(
            editors.render_inpainting_candidates, Format.PNG
        ),
        "palette sweep": create_edit_generator(editors.sweep_palette_size, Format.PNG),
    },
    Category.MODEL_EVALUATION: {
        "torchvision augmentations": create_edit_generator(
            evaluation.apply_torchvision_augmentations, Format.UINT8
        ),
        "Fourier heat map": create_edit_generator(evaluation.add_fourier_bases, Format.FLOAT32),
        "deletion and insertion curves": create_edit_generator(
            evaluation.render_deletion_curves, Format.FLOAT32
        ),
        "CutMix": create_generator(evaluation.render_cutmix, Format.UINT8),
    },
    Category.BACKDROPS: {
        "generated backdrops": create_generator(cutouts.render_generated_backdrops, Format.JPEG),
        "noise backdrops": create_generator(cutouts.render_noise_backdrops, Format.PNG),
        "screenshots of one application": create_generator(
            templates.render_screenshots, Format.PNG
        ),
        "trading cards": create_generator(templates.render_trading_cards, Format.JPEG),
        "microscope fields": create_generator(templates.render_microscope_fields, Format.JPEG),
    },
}
