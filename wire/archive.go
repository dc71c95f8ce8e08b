package wire

import "time"

// An Archive is the index of a folder of evidence. In signing it the centre vouches for when each
// message arrived, and that none was left out.
type Archive struct {
	Fleet     Public             `json:"fleet"`
	Saved     time.Time          `json:"saved"`
	Instances []ArchivedInstance `json:"instances"`
}

// An ArchivedInstance describes the file that holds one instance's log and verdicts.
type ArchivedInstance struct {
	Instance
	File   string `json:"file"`
	Digest Digest `json:"digest"`
	// AuditKeys open each lane's audit segments. They open no row.
	AuditKeys map[ID][]byte `json:"auditKeys"`
}

func (Archive) kind() Kind { return KindArchive }
