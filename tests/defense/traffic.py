"""Query streams: for each signal, an attack and the most similar benign traffic.

Each `generate_` function takes a NumPy generator and yields 224 x 224 x 3 images, in 0..255 or as
float32 in 0..1.
"""

import io
from itertools import chain, count, cycle

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from skimage.segmentation import slic

from tests.support.images import (
    SIZE,
    add_frame,
    create_noise_program,
    encode_image,
    generate_distinct_images,
    load_photo,
    load_pixels,
    quantize_levels,
)

SHAPE = (SIZE, SIZE, 3)
PHOTO = load_pixels().astype(float)
FRAME_MASK = add_frame(np.zeros(SHAPE), np.ones(SHAPE))
BORDER_MASK = np.pad(
    np.zeros((SIZE - 80, SIZE - 80, 3)), ((40, 40), (40, 40), (0, 0)), constant_values=1
)


def sample_smooth_field(rng, grid_size, channels=3):
    planes = rng.standard_normal((channels, grid_size, grid_size), np.float32)
    return np.dstack([Image.fromarray(plane).resize((SIZE, SIZE)) for plane in planes])


def compress_jpeg(levels, quality):
    return np.asarray(
        Image.open(io.BytesIO(encode_image(quantize_levels(levels), "JPEG", quality=quality)))
    )


def sample_smooth_program(rng):
    return 127.5 + 127.5 * np.tanh(1.5 * sample_smooth_field(rng, 14))


def draw_confetti(rng):
    image = Image.new("RGB", (SIZE, SIZE), "white")
    for center in rng.integers(0, SIZE, (4000, 2)).tolist():
        ImageDraw.Draw(image).circle(center, 2, tuple(rng.integers(0, 256, 3)))
    return np.array(image)


def generate_shifted_program(rng):
    for image in generate_distinct_images(99):
        yield np.roll(add_frame(image, create_noise_program()), rng.integers(-4, 5, 2), (0, 1))


def generate_confetti_border(rng):
    border = draw_confetti(rng)
    return (add_frame(image, border) for image in generate_distinct_images(99))


def generate_inset_program(rng):
    for image in generate_distinct_images(99, side=96):
        query = np.pad(create_noise_program()[10:-10, 10:-10], ((10, 10), (10, 10), (0, 0)))
        query[64:-64, 64:-64] = image
        yield query


def generate_multicolored_small_text(rng):
    """Simulate text too small to resolve, which differs from noise only in its colors."""
    row_colors = rng.choice([-70, 70], (SIZE // 7, 1, 3)).repeat(7, 0)
    border = quantize_levels(128 + row_colors * rng.uniform(-1, 1, (SIZE, SIZE, 1)))
    return (add_frame(image, border) for image in generate_distinct_images(99))


def generate_gravel_background(rng):
    gravel = np.asarray(load_photo("gravel.png").resize((SIZE, SIZE)))
    return (add_frame(image, gravel) for image in generate_distinct_images(99))


def generate_fixed_pattern_noise(rng):
    pattern = rng.normal(0, 15, SHAPE)
    return (image + pattern for image in generate_distinct_images(99))


def generate_gray_frame_probes(rng):
    point = add_frame(PHOTO, 128 + 60 * sample_smooth_field(rng, 14, 1) * np.ones(3))
    return (
        compress_jpeg(point + 6 * FRAME_MASK * sample_smooth_field(rng, SIZE, 1), 90)
        for _ in count()
    )


def generate_vignettes(rng):
    return (
        compress_jpeg(PHOTO * (1 - fraction * FRAME_MASK), 90)
        for fraction in rng.uniform(0, 0.5, 99)
    )


def generate_masked_camera(rng):
    for frame in generate_noisy_camera(rng):
        frame[56:-56, 56:-56] = 128
        yield frame


def generate_blurred_camera(rng):
    """Simulate motion behind a privacy blur that covers most of the image."""
    for frame, image in zip(generate_noisy_camera(rng), generate_distinct_images(99), strict=False):
        blurred = Image.fromarray(image).filter(ImageFilter.GaussianBlur(8))
        frame[30:-30, 30:-30] = np.asarray(blurred)[30:-30, 30:-30]
        yield frame


def generate_low_light_texture(rng):
    """Simulate sensor noise on a fine texture below a partly saturated sky."""
    scene = 110 + 24 * sample_smooth_field(rng, 150, 1) * np.ones(3)
    scene[:100], scene[:40] = 150, 400
    return (scene + rng.normal(0, 22, SHAPE) for _ in count())


def generate_noisy_camera(rng):
    return (PHOTO + rng.normal(0, 4, SHAPE) for _ in count())


def generate_probes_with_new_images(rng):
    frame = 128 + 30 * sample_smooth_field(rng, 7, 1)
    return (
        add_frame(image, frame + rng.normal(0, 8, SHAPE)) for image in generate_distinct_images(99)
    )


def generate_full_image_probes_of_smooth_program(rng):
    point = add_frame(PHOTO, sample_smooth_program(rng))
    return (point + rng.normal(0, 5, SHAPE) for _ in count())


def generate_reencoded_smooth_border(rng):
    point = add_frame(PHOTO, sample_smooth_program(rng))
    return (compress_jpeg(point, int(quality)) for quality in rng.permutation(np.arange(40, 100)))


def generate_sub_level_probes(rng):
    return (np.float32((PHOTO + rng.normal(0, 0.04, SHAPE)).clip(0, 255) / 255) for _ in count())


def generate_low_noise_float_video(rng):
    high_resolution = load_pixels(side=3 * SIZE)
    for _ in count():
        frame = quantize_levels(high_resolution + rng.normal(0, 0.4, high_resolution.shape))
        yield np.float32(frame.reshape(SIZE, 3, SIZE, 3, 3).mean((1, 3)) / 255)


def generate_low_noise_uniform_video(rng):
    high_resolution = np.full((3 * SIZE, 3 * SIZE, 3), 20.0)
    high_resolution[:, :60] = load_pixels(side=3 * SIZE)[:, :60]
    for _ in count():
        frame = quantize_levels(high_resolution + rng.normal(0, 0.3, high_resolution.shape))
        yield np.float32(
            np.dstack(
                [Image.fromarray(np.float32(plane)).resize((SIZE, SIZE)) for plane in frame.T]
            ).clip(0)
            / 255
        )


def generate_low_light_glare(rng):
    scene = np.full(SHAPE, 40.0)
    scene[80:-80, 80:-80] = 300
    return (scene + rng.normal(0, 24, SHAPE) for _ in count())


def generate_nes_probes(rng):
    for _ in count():
        step = rng.normal(0, 3, SHAPE)
        yield from (PHOTO + step, PHOTO - step)


def generate_one_sided_nes_probes(rng):
    point = PHOTO
    while True:
        directions = rng.normal(0, 3, (10, *SHAPE))
        yield from (point, *(point + directions))
        gains = rng.standard_normal(10)
        point = point + 0.7 * np.tensordot(gains - gains.mean(), directions, 1)


def generate_averaged_noisy_copies(rng):
    copies = PHOTO + rng.normal(0, 8, (12, *SHAPE))
    yield from (PHOTO, *copies)
    yield from (copies[:length].mean(0) for length in range(2, 13))
    yield from (PHOTO + 2 * (copy - PHOTO) for copy in copies)


def generate_kernel_shap_samples(rng, image=PHOTO):
    segments = slic(load_pixels(), 80, start_label=0)
    for _ in count():
        mask = (rng.random(segments.max() + 1) < 0.5)[segments][..., None]
        yield from (np.where(mask, image, 128), np.where(mask, 128, image))


def generate_low_frequency_probes(rng):
    return (PHOTO + 5 * sample_smooth_field(rng, 14) for _ in count())


def generate_upscaled_video(rng):
    scene = load_pixels(side=32)
    for _ in count():
        frame = Image.fromarray(quantize_levels(scene + rng.normal(0, 6, scene.shape)))
        yield np.asarray(frame.resize((SIZE, SIZE)))


def generate_color_jitter(rng):
    return (PHOTO @ (np.eye(3) + rng.normal(0, 0.04, (3, 3))) for _ in count())


def generate_sign_steps(rng):
    for image in generate_distinct_images(99):
        yield from (image, image + 8.0 * rng.choice([-1, 1], SHAPE))


def generate_resized_sign_steps(rng):
    for levels in generate_sign_steps(rng):
        yield np.asarray(
            Image.fromarray(quantize_levels(levels)).resize((280, 280)).resize((SIZE, SIZE))
        )


def generate_uniform_noise_copies(rng):
    for image in generate_distinct_images(99):
        yield from (image, image + rng.uniform(-12, 12, SHAPE))


def generate_tints(rng):
    for image in generate_distinct_images(99):
        yield from (image, image + 8.0 * rng.choice([-1, 1], 3))


def _sample_box(rng):
    top, left = rng.integers(0, SIZE - 70, 2)
    return np.s_[top : top + 70, left : left + 70]


def generate_square_attack(rng):
    stripes = 8.0 * rng.choice([-1, 1], (1, SIZE, 3)) * np.ones(SHAPE)
    yield PHOTO + stripes
    for _ in count():
        change = stripes.copy()
        change[_sample_box(rng)] = 8 * rng.choice([-1, 1], 3)
        yield PHOTO + change


def generate_jpeg_square_attack(rng):
    return (compress_jpeg(levels, 85) for levels in chain([PHOTO], generate_square_attack(rng)))


def generate_highlights_on_stripes(rng):
    return generate_highlights(rng, PHOTO + rng.normal(0, 12, (1, SIZE, 3)))


def generate_highlights(rng, image=PHOTO):
    yield image
    for _ in count():
        highlighted, box = image.copy(), _sample_box(rng)
        highlighted[box] = 0.85 * highlighted[box] + 0.15 * rng.integers(0, 256, 3)
        yield highlighted


def generate_simba_pixel_steps(rng):
    point = PHOTO.copy()
    for _ in count():
        point[tuple(rng.integers(0, SHAPE))] += 40
        yield point.copy()


def generate_jpeg_simba_dct_steps(rng):
    for _ in count():
        row_wave, column_wave = np.cos(np.outer(rng.uniform(3, 9, 2), np.linspace(0, np.pi, SIZE)))
        yield compress_jpeg(
            PHOTO + 4 * np.outer(row_wave, column_wave)[..., None] * rng.permutation([1, 0, 0]), 80
        )
        yield compress_jpeg(PHOTO, 80)


def generate_colored_typing(rng):
    screen = Image.new("RGB", (3 * SIZE, 3 * SIZE))
    for index, color in zip(count(), cycle(["red", "lime", "blue"])):
        ImageDraw.Draw(screen).text((70 + 7 * index, 70), chr(97 + index % 26), color)
        yield np.asarray(screen.reduce(3))


def generate_boundary_search(rng):
    for _ in count():
        noise, fraction = rng.uniform(0, 255, SHAPE), 0.5
        for step in 0.5 ** np.arange(2, 9):
            yield PHOTO + fraction * (noise - PHOTO)
            fraction += rng.choice([-step, step])


def generate_easing_cross_fades(rng):
    for image in generate_distinct_images(99):
        yield from (image + 0.5**n * (PHOTO - image) for n in range(8))


def generate_blur_sweep(rng):
    image = Image.fromarray(load_pixels())
    return (np.asarray(image.filter(ImageFilter.GaussianBlur(n / 15))) for n in count())


def generate_smooth_color_probes(rng):
    """Yield four unperturbed frames, then smooth perturbations, each with a new image."""
    for index, image in enumerate(generate_distinct_images(99, side=112)):
        query = 128 + 12 * (index > 3) * sample_smooth_field(rng, 14).astype(float)
        query[56:-56, 56:-56] = image
        yield query


def generate_distinct_smooth_borders(rng):
    return (
        add_frame(image, sample_smooth_program(rng)).astype(float)
        for image in generate_distinct_images(99)
    )


def generate_distinct_confetti_borders(rng):
    return (add_frame(image, draw_confetti(rng)) for image in generate_distinct_images(99))


def generate_upscaled_noisy_images(rng, side=12, resample=Image.Resampling.BICUBIC):
    for image in generate_distinct_images(99, side=side):
        low_resolution = np.pad(image, ((2, 2), (2, 2), (0, 0)), constant_values=200)
        noisy = quantize_levels(low_resolution + rng.normal(0, 12, low_resolution.shape))
        yield np.asarray(Image.fromarray(noisy).resize((SIZE, SIZE), resample))


def generate_pixelated_noisy_images(rng):
    return generate_upscaled_noisy_images(rng, 8, Image.Resampling.NEAREST)


def generate_color_probes_of_blurred_images(rng):
    """Yield smooth perturbations of images whose only sharp feature is their boundary."""
    for image in generate_distinct_images(99, side=8):
        query = np.full(SHAPE, 128.0)
        query[56:-56, 56:-56] = Image.fromarray(image).resize((112, 112))
        yield query + 12 * sample_smooth_field(rng, 14)


def generate_program_with_added_noise(rng):
    query = add_frame(PHOTO, create_noise_program())
    return (query + rng.normal(0, 50, SHAPE) for _ in count())


def generate_noisy_confetti_border(rng):
    query = add_frame(PHOTO, draw_confetti(rng))
    return (query + rng.normal(0, 30, SHAPE) for _ in count())


def generate_program_around_white_image(rng):
    query = add_frame(np.full(SHAPE, 255), create_noise_program())
    return (query + rng.normal(0, 2, SHAPE) for _ in count())


def generate_fine_color_probes(rng, signs=(1,)):
    """Yield color perturbations that are too fine to appear in the thumbnail."""
    for image in generate_distinct_images(99):
        step = 12 * sample_smooth_field(rng, 56).astype(float)
        yield from (add_frame(image, 128 + sign * step) for sign in signs)


def generate_antithetic_color_probes(rng):
    return generate_fine_color_probes(rng, (1, -1))


def generate_moving_pastel_border(rng):
    border = 170 + 20 * sample_smooth_field(rng, 28).astype(float)
    for image in generate_distinct_images(99):
        yield add_frame(image, np.roll(border, rng.integers(-3, 4, 2), (0, 1)))


def generate_pastel_kernel_shap_samples(rng):
    return generate_kernel_shap_samples(rng, 128 + 20 * sample_smooth_field(rng, 14).astype(float))


def generate_video_with_noisier_border(rng):
    return (
        compress_jpeg(PHOTO + (2.2 + 2.3 * BORDER_MASK) * sample_smooth_field(rng, SIZE, 1), 95)
        for _ in count()
    )
