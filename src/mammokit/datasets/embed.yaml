# EMBED's clinical tables. Where the two layouts name a column differently, both names are given.
data_end: unknown  # Each woman's dates are shifted.

exams:
  file: clinical
  skip: &invalid {acc_anon: 999}
  columns:
    patient_id: empi_anon
    accession: acc_anon
    date: {column: [studydate_anon, study_date_anon], optional: some}
    purpose:
      column: [mg_exam_type, desc]
      patterns: {diag: diagnostic, screen: screening}
      otherwise: other
      optional: some
    modality:
      column: [modality_desc, desc]
      patterns: {'^MG\b': mammography, '(?-i:\b(AB)?US\b)': ultrasound, '(?-i:\bMRI?\b)': mri}
      otherwise: mammography
      optional: true
    side:
      column: desc
      patterns: {bilat: B, left.*right|right.*left: B, left: L, right: R}
      otherwise: B
      optional: true
    age: {column: [age_at_study_anon, age_at_study], optional: true}
    density: {column: tissueden, codes: {1: A, 2: B, 3: C, 4: D, 5: ""}, optional: true}
    sex:
      column: [tissueden, GENDER_DESC]
      codes: {5: male, Male: male, Female: female}
      otherwise: ""
      optional: true
    race: &race
      # ETHNICITY_DESC holds race, whatever its name.
      column: [race, RACE_DESC, ETHNICITY_DESC]
      patterns: {black: Black, white: White, ^asian: Asian, ^unknown: Unknown}
      otherwise: Other
      blank: Unknown
      optional: true
    ethnicity: &ethnicity
      column: [ethnicity, ETHNIC_GROUP_DESC]
      patterns: {"no[nt].hispanic": Not Hispanic or Latino, hispanic: Hispanic or Latino}
      otherwise: Unknown
      blank: Unknown
      optional: true
    site: {column: [loc_num_anon, loc_num], optional: true}
    cohort: {column: cohort_num, optional: true}

patients:
  file: patients
  columns:
    patient_id: empi_anon
    sex: {column: GENDER_DESC, codes: {Male: male, Female: female}, otherwise: "", optional: true}
    race: *race
    ethnicity: *ethnicity

findings:
  file: clinical
  skip: *invalid
  columns:
    patient_id: {column: empi_anon, optional: true}
    accession: acc_anon
    finding: {column: numfind, optional: true}
    side: side  # Blank is both.
    assessment:
      column: asses
      codes: {A: 0, N: 1, B: 2, P: 3, S: 4, M: 5, K: 6, X: X}
    mass: {column: mass, optional: true}
    asymmetry: {column: asymmetry, optional: true}
    distortion: {column: arch_distortion, optional: true}
    calcification:
      column: [calc, calcnumber]
      patterns: {"^(true|[0.]*[1-9])": "yes"}
      otherwise: ""
      optional: true
    mass_shape:
      column: massshape
      codes:
        {G: generic, R: round, O: oval, X: irregular, N: intramammary node, Y: lymph node, D: D, L: L}
      <<: &listed {otherwise: "", several: true, optional: true}
    asymmetry_type:
      column: massshape
      codes: {S: asymmetry, F: focal, B: global, V: developing, T: tubular structure}
      <<: *listed
    distortion_type:
      column: massshape
      codes: {A: distortion, Q: questioned}
      <<: *listed
    mass_margin:
      column: massmargin
      codes: {D: circumscribed, U: obscured, M: microlobulated, I: indistinct, S: spiculated}
      <<: *listed
    mass_density:
      column: massdens
      codes: {"+": high, "=": equal, "-": low, 0: fat-containing}
      <<: *listed
    calcification_morphology:
      column: calcfind
      codes:
        {A: amorphous, H: coarse heterogeneous, I: fine pleomorphic, K: pleomorphic, F: fine linear,
         B: fine linear branching, G: generic, 9: benign, C: popcorn, D: dystrophic, E: rim,
         L: large rod, M: milk of calcium, J: oil cyst, O: lucent centre, P: punctate, Q: coarse,
         R: round, S: skin, U: suture, V: vascular}
      <<: *listed
      otherwise: keep
    calcification_distribution:
      column: calcdistri
      codes: {G: grouped, C: clustered, S: segmental, R: regional, L: linear, D: diffuse}
      <<: *listed
      otherwise: keep

procedures:
  file: clinical
  skip: *invalid
  columns:
    patient_id: {column: empi_anon, optional: true}
    accession: acc_anon
    finding: {column: numfind, optional: true}
    date: {column: [procdate_anon, procdate, pdate_anon, pdate], optional: true}
    side: {column: bside, optional: true}  # Blank is unknown.
    type: {column: type, codes: {B: biopsy, S: surgery}, otherwise: "", optional: true}
    pathology:
      column: path_severity
      codes: {0: invasive, 1: in_situ, 2: high_risk, 3: borderline, 4: benign, 5: other, 6: other}
    codes:
      column: &codes [path1, path2, path3, path4, path5, path6, path7, path8, path9, path10]
      <<: *listed
    invasive_subtype:
      column: *codes
      patterns:
        ^(ID|IDC|MIC)$: ductal
        ^IL$: lobular
        ^I$: mammary
        ^II$: invasive with in situ
        ^(IMC|CC)$: mucinous
        ^TC$: tubular
        ^IPC$: papillary
        ^ICC$: cribriform
        ^MC$: medullary
        ^INC$: inflammatory
        ^(ADC|ADE|AP|B|BVI|CED|CM|CMT|LVI|PTM|RM|SCT)$: other invasive
      <<: *listed
    in_situ_subtype:
      column: *codes
      codes:
        {DC: DCIS, DS: DCIS, DCL: low-grade DCIS, DCH: high-grade DCIS, DCC: comedo DCIS,
         DMP: micropapillary DCIS, MDC: multifocal DCIS, PC: papillary in situ,
         ICP: papillary in situ, PD: Paget}
      <<: *listed
    malignant_subtype:  # These belong to no severity group.
      column: *codes
      codes: {CI: CI, IC: IC, SC: SC, GRC: GRC}
      <<: *listed
