<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="image/x-nifti">
    <comment>NIfTI volume</comment>
    <glob pattern="*.nii"/>
  </mime-type>
  <mime-type type="image/x-nifti-gzip">
    <comment>Compressed NIfTI volume</comment>
    <sub-class-of type="application/gzip"/>
    <glob pattern="*.nii.gz"/>
  </mime-type>
  <mime-type type="image/x-nrrd">
    <comment>NRRD volume</comment>
    <glob pattern="*.nrrd"/>
    <glob pattern="*.nhdr"/>
  </mime-type>
  <mime-type type="image/x-metaimage">
    <comment>MetaImage volume</comment>
    <glob pattern="*.mha"/>
    <glob pattern="*.mhd"/>
  </mime-type>
</mime-info>
