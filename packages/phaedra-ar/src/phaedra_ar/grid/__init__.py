"""Operations on fields of any rank: padding, holes, spectra and patches."""
