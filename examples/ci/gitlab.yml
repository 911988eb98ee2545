# Add to .gitlab-ci.yml. It expects loaderdoctor's repository as a submodule at tools/loaderdoctor.
data-loading:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_SUBMODULE_STRATEGY: normal
  script:
    - pip install -r requirements.txt ./tools/loaderdoctor
    - git fetch --depth=1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - loaderdoctor check --against "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --out loading train.py --small
  artifacts:
    when: always
    paths: [loading]
    reports:
      junit: loading/junit.xml
