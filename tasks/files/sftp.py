"""The file tasks, with the keys by which Kestra names an SFTP server."""

from ...config.kestra_remotes import SftpKeys
from . import Delete, Download, Downloads, List, Move, Upload, Uploads


class SftpList(SftpKeys, List):
    """`fileList`, with the server given as in Kestra."""


class SftpDownload(SftpKeys, Download):
    """`fileDownload`, with the server given as in Kestra."""


class SftpDownloads(SftpKeys, Downloads):
    """`fileDownloads`, with the server given as in Kestra."""


class SftpUpload(SftpKeys, Upload):
    """`fileUpload`, with the server given as in Kestra."""


class SftpUploads(SftpKeys, Uploads):
    """`fileUploads`, with the server given as in Kestra."""


class SftpDelete(SftpKeys, Delete):
    """`fileDelete`, with the server given as in Kestra."""


class SftpMove(SftpKeys, Move):
    """`fileMove`, with the server given as in Kestra."""
