package meta

// Vet is DecodeUnder.
var Vet = DecodeUnder
