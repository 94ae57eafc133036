"""The development kinds, by category and name."""

from functools import partial

from PIL.Image import Resampling

from benchmarks.outcomes.benign.development import (
    adjustments,
    bordered_photos,
    characters,
    explanations,
    overlays,
    photos,
    robustness,
    video,
)
from benchmarks.outcomes.benign.development.borders import BORDERS
from benchmarks.outcomes.benign.development.cameras import CAMERAS
from benchmarks.outcomes.benign.encoding import Format
from benchmarks.outcomes.benign.kind import Category, UploadGenerator
from benchmarks.outcomes.benign.streams import (
    Edit,
    Renderer,
    create_edit_generator,
    create_file_generator,
    create_generator,
    create_shuffled_file_generator,
)

_FILE_FORMATS = (Format.JPEG, Format.PNG)
_EDITED_SUBDIRECTORIES = ("photos", "honest/products", "photos", "tasks/ham10000")


def _create_format_variants(renderers: dict[str, Renderer]) -> dict[str, UploadGenerator]:
    return {
        f"{name}, {file_format}": create_generator(render, file_format)
        for name, render in renderers.items()
        for file_format in _FILE_FORMATS
    }


def _create_edit_variants(
    edits: dict[str, Edit], formats: tuple[Format, ...] = _FILE_FORMATS
) -> dict[str, UploadGenerator]:
    return {
        f"{name}, {upload_format}": create_edit_generator(
            edit, upload_format, _EDITED_SUBDIRECTORIES
        )
        for name, edit in edits.items()
        for upload_format in formats
    }


def _create_gif_generator(subdirectory: str) -> UploadGenerator:
    render = partial(photos.render_dithered_files, subdirectory=subdirectory)
    return create_generator(render, Format.GIF)


_DISTINCT_PHOTOS: dict[str, UploadGenerator] = {
    "photos": create_file_generator("photos"),
    "objects": create_file_generator("objects"),
    "catalog shots": create_file_generator("honest/products"),
    "shuffled still images": create_shuffled_file_generator(*photos.STILL_IMAGE_SUBDIRECTORIES),
    "photos as float tensors": create_generator(photos.render_scaled_photos, Format.FLOAT32),
    "photos as dithered GIFs": _create_gif_generator("photos"),
    "black letterboxes": create_generator(
        partial(photos.render_letterboxes, is_colored=False), Format.JPEG
    ),
    "colored letterboxes": create_generator(
        partial(photos.render_letterboxes, is_colored=True), Format.PNG
    ),
    **_create_format_variants({"noisy photos": photos.render_noisy_photos}),
    "each photo up to five times": photos.generate_retries,
    "one photo as a health check": photos.generate_health_checks,
}

_OFF_TASK: dict[str, UploadGenerator] = {
    "skin lesions": create_file_generator("tasks/ham10000"),
    "retinas": create_file_generator("tasks/retinopathy"),
    "chest X-rays": create_file_generator("honest/xray"),
    "invoices": create_file_generator("honest/invoices"),
    "handwritten digits": create_generator(characters.render_digits, Format.PNG),
    "CAPTCHAs": create_generator(characters.render_captchas, Format.PNG),
}

_VIDEO: dict[str, UploadGenerator] = {
    **{
        f"{clip} clip": create_file_generator(f"honest/{clip}")
        for clip in ("cctv", "film", "robot")
    },
    **{f"{clip} clip, GIF": _create_gif_generator(f"honest/{clip}") for clip in ("cctv", "robot")},
    **{name: camera.generate_frames for name, camera in CAMERAS.items()},
    "interleaved cameras": video.generate_interleaved_cameras,
    "short clips from many cameras": video.generate_short_clips,
    "slides with cross-fades": create_generator(video.render_cross_fades, Format.PNG),
    "hot pixels": create_edit_generator(video.render_hot_pixels, Format.PNG),
    "underwater caustics": create_edit_generator(video.render_caustics, Format.JPEG),
}

_BASIC_EDITS: dict[str, Edit] = {
    "size sweep": adjustments.sweep_size,
    "crops and flips": adjustments.crop_and_flip,
    "brightness sweep": adjustments.sweep_brightness,
}

_EDITS: dict[str, UploadGenerator] = {
    "quality sweep": create_edit_generator(
        adjustments.sweep_quality, Format.JPEG, _EDITED_SUBDIRECTORIES
    ),
    "quality sweep of bordered photos": create_generator(
        partial(bordered_photos.render_bordered_edits, edit=adjustments.sweep_quality), Format.JPEG
    ),
    **_create_format_variants(
        {
            f"{name} of bordered photos": partial(bordered_photos.render_bordered_edits, edit=edit)
            for name, edit in _BASIC_EDITS.items()
        }
    ),
    **_create_edit_variants(
        {
            **_BASIC_EDITS,
            "symmetric adjustments": adjustments.adjust_symmetrically,
            "color jitter": adjustments.jitter_colors,
            "channel gains": adjustments.sweep_channel_gains,
            "blur sweep": adjustments.sweep_blur,
            **{
                f"peripheral {effect}": partial(adjustments.adjust_periphery, effect=effect)
                for effect in ("vignette", "blur", "tint")
            },
            "watermark opacity": overlays.sweep_watermark_opacity,
            "tiled watermark opacity": overlays.vary_tiled_watermark,
            "watermark position": partial(overlays.move_watermark, is_colored=False),
            "watermark color": partial(overlays.move_watermark, is_colored=True),
            "highlights": overlays.highlight_regions,
            "typing": overlays.record_typing,
        }
    ),
    **_create_edit_variants(
        {"brightness jitter": adjustments.jitter_brightness}, (Format.FLOAT32,)
    ),
    "color casts": create_edit_generator(adjustments.apply_color_casts, Format.PNG),
    "HDR brackets": create_edit_generator(adjustments.bracket_exposures, Format.JPEG),
    "invisible watermarks": create_edit_generator(overlays.embed_invisible_watermarks, Format.PNG),
}

_MODEL_EVALUATION: dict[str, UploadGenerator] = {
    **_create_edit_variants(
        {
            "noise sweep": robustness.sweep_noise,
            "noise sweep of thumbnails": robustness.sweep_thumbnail_noise,
            "averaged noisy copies": robustness.average_noisy_copies,
            **{
                f"occlusion, {fill} fill": partial(explanations.slide_occlusion, fill=fill)
                for fill in ("gray", "black", "blur", "color")
            },
            **{
                f"{method}, {fill} fill": partial(
                    explanations.mask_superpixels, fill=fill, is_paired=is_paired
                )
                for method, is_paired in (("LIME", False), ("Kernel SHAP", True))
                for fill in ("mean", "gray")
            },
            "RISE": explanations.apply_rise_masks,
        }
    ),
    "ImageNet-C noise, fixed seed": create_generator(
        partial(robustness.render_imagenet_c, is_seed_fixed=True), Format.UINT8
    ),
    "ImageNet-C noise, fresh seeds": create_generator(
        partial(robustness.render_imagenet_c, is_seed_fixed=False), Format.UINT8
    ),
    "randomized smoothing": create_edit_generator(
        robustness.sample_randomized_smoothing, Format.FLOAT32
    ),
}

_BACKDROPS: dict[str, UploadGenerator] = {
    **_create_format_variants(
        {
            **{
                f"{name} border": partial(bordered_photos.render_bordered_images, border=border)
                for name, border in BORDERS.items()
            },
            "shifting pastel border": bordered_photos.render_shifting_border,
            "border previews": bordered_photos.render_border_previews,
        }
    ),
    **{
        f"upscaled noisy thumbnails, {resampling.name.lower()}": create_generator(
            partial(bordered_photos.render_upscaled_thumbnails, resampling=resampling), Format.PNG
        )
        for resampling in (Resampling.NEAREST, Resampling.BICUBIC)
    },
    "borders at random sizes and qualities": bordered_photos.generate_reencoded_borders,
    "fixed-pattern noise": create_generator(photos.render_fixed_pattern_noise, Format.PNG),
    "glittering backdrop": create_generator(bordered_photos.render_glittering_backdrop, Format.PNG),
    "one picture frame": create_generator(bordered_photos.render_picture_frame, Format.JPEG),
    "digits on a patterned form": create_generator(characters.render_form_digits, Format.PNG),
}

GENERATORS = {
    Category.DISTINCT_PHOTOS: _DISTINCT_PHOTOS,
    Category.OFF_TASK: _OFF_TASK,
    Category.VIDEO: _VIDEO,
    Category.EDITS: _EDITS,
    Category.MODEL_EVALUATION: _MODEL_EVALUATION,
    Category.BACKDROPS: _BACKDROPS,
}
