"""The paper's published figures for AlexNet, in percent, and its hyperparameters."""

RETINOPATHY, HAM10000 = "retinopathy", "ham10000"
TASKS = (RETINOPATHY, HAM10000)

PAIR_ACCURACY = {224: 62.60, 299: 63.98}
"""Table 2, by input size."""
TABLE_3 = {RETINOPATHY: 79.81, HAM10000: 77.24}
"""White-box accuracy with the smallest training set."""
TABLE_4 = {RETINOPATHY: {55: (79.25, 85.99)}}
"""Accuracy and sigma*, by q."""
TABLE_5 = {RETINOPATHY: {5: (79.96, 73.67)}, HAM10000: {5: (78.71, 85.00)}}
"""Accuracy and sigma* after fine-tuning a surrogate's program, by q."""
BATCH_SIZE = {RETINOPATHY: 24, HAM10000: 39}

CLASS_SIZES = {
    RETINOPATHY: (25_810, 2_443, 5_292, 873, 708),
    HAM10000: (327, 514, 1_099, 115, 1_113, 6_705, 142),
}
"""Images per class in the paper's source datasets, in the order of the sorted class names."""
