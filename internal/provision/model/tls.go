package model

// CA is the certificates, in PEM, of which one must have signed a peer's. It holds nothing secret.
type CA string

// Fingerprint changes when the certificates do.
func (ca CA) Fingerprint() string { return Hash(string(ca)) }
