from featurestore.models.optional import CLASSIFIERS as CLASSIFIERS
from featurestore.models.optional import OPTIONAL

FURTHER = OPTIONAL
