"""From a file to matrices. The public names are in `skfedfs.datasets`."""

from skfedfs.tables._align import agree_on_names as agree_on_names
from skfedfs.tables._align import align as align
from skfedfs.tables._align import origins as origins
from skfedfs.tables._dictionary import DataDictionary as DataDictionary
from skfedfs.tables._dictionary import read_dictionary as read_dictionary
from skfedfs.tables._doubts import UNIT_ADVICE as UNIT_ADVICE
from skfedfs.tables._doubts import doubt_spellings as doubt_spellings
from skfedfs.tables._doubts import in_other_units as in_other_units
from skfedfs.tables._export import dictionary_text as dictionary_text
from skfedfs.tables._export import draft_dictionary as draft_dictionary
from skfedfs.tables._load import load_file as load_file
from skfedfs.tables._load import load_files as load_files
from skfedfs.tables._load import load_frame as load_frame
from skfedfs.tables._names import covered as covered
from skfedfs.tables._names import listed as listed
from skfedfs.tables._names import match as match
from skfedfs.tables._read import client_names as client_names
from skfedfs.tables._site import find_site_file as find_site_file
from skfedfs.tables._summary import check_file as check_file
from skfedfs.tables._summary import count_missing as count_missing
from skfedfs.tables._summary import explain as explain
from skfedfs.tables._summary import summarize as summarize
from skfedfs.tables.formats._text import plain_name as plain_name
