"""A MONAI training loop with augscope's pipeline: python monai_training.py IMAGE LABELS [CONFIG]"""

import sys

import torch
from monai import data, losses, transforms
from monai.networks.nets import UNet

import augscope

image_path, labels_path, config = [*sys.argv[1:], "light"][:3]
keys = ("image", "label")
load_transform = transforms.Compose(
    [
        transforms.LoadImaged(keys, ensure_channel_first=True),
        transforms.NormalizeIntensityd("image"),
        transforms.SpatialPadd(keys, 32),
        transforms.RandCropByPosNegLabeld(keys, "label", (32, 32, 32), num_samples=2),
    ]
)
loader = data.DataLoader(data.Dataset([{"image": image_path, "label": labels_path}] * 5, load_transform))
# With left and right structures, add label_names={"left_kidney": 1, "right_kidney": 2, ...}.
pipeline = augscope.Pipeline(config, seed=0)
network = UNet(3, 1, 2, channels=(8, 16, 32), strides=(2, 2))
optimizer = torch.optim.Adam(network.parameters(), 1e-2)
loss_function = losses.DiceCELoss(to_onehot_y=True, softmax=True)

for batch in loader:
    # The image is a MetaTensor, whose affine gives the pipeline each sample's spacing and orientation.
    augmented_image, augmented_labels = pipeline(batch["image"], batch["label"])
    optimizer.zero_grad()
    loss = loss_function(network(augmented_image), (augmented_labels > 0).long())
    loss.backward()
    optimizer.step()
    print(f"loss {loss.item():.3f}")
