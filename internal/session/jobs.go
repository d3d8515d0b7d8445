package session

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/kafka"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// maxPEMBytes bounds a file of certificates.
const maxPEMBytes = 1 << 20

func sealedFor(job *catalog.Job) string { return "the routine load " + job.Database + "." + job.Name }

// sourceOf returns a job's Kafka properties, the secret ones too.
func (s *Service) sourceOf(job *catalog.Job) (kafka.Source, error) {
	source := kafka.Source{}
	if maps.Copy(source, job.Source); job.Sealed == nil {
		return source, nil
	}
	secrets, err := s.Vault.Open(job.Sealed, sealedFor(job))
	if err != nil {
		return source, fault.New(fault.Invalid, "%v; ALTER the job to give it again", err)
	}
	return source, json.Unmarshal([]byte(secrets), &source)
}

// Prepare implements bind.Session. It asks the brokers, so that a job starts at the offsets which its statement meant.
func (r *run) Prepare(job *catalog.Job, given map[string]string) error {
	if err := r.readPEMFiles(given); err != nil {
		return err
	}
	source, _ := r.service.sourceOf(job) // what does not open must be given again
	// Other brokers, or less care, must not get the secrets that another user stored.
	if slices.ContainsFunc(slices.Collect(maps.Keys(given)), func(name string) bool {
		return given[name] != source[name] && (name == kafka.Brokers || strings.HasPrefix(name, "property.s"))
	}) {
		maps.DeleteFunc(source, syntax.IsSecret)
	}
	progress, err := r.service.Loads.Progress(job)
	if err != nil {
		return err
	}
	listed, anew := source[kafka.Partitions], job.ID == 0 || given[kafka.Topic] != "" && given[kafka.Topic] != source[kafka.Topic]
	if maps.Copy(source, given); anew {
		progress.Offsets, listed = map[int32]int64{}, source[kafka.Partitions]
	} else if given[kafka.Partitions] != "" && given[kafka.Offsets] == "" {
		return fault.New(fault.Invalid, "to move some partitions, give their %s too", kafka.Offsets)
	}
	offsets, err := source.Start(r.ctx)
	if err != nil {
		return err
	}
	if anew || given[kafka.Offsets] != "" {
		maps.Copy(progress.Offsets, offsets)
		job.Offsets, job.Epoch = progress.Offsets, job.Epoch+1
	}
	delete(source, kafka.Offsets)
	source[kafka.Partitions], job.Source, job.Sealed = listed, map[string]string{}, nil
	secrets := map[string]string{}
	for name, value := range source {
		if syntax.IsSecret(name, value) {
			secrets[name] = value
		} else if value != "" {
			job.Source[name] = value
		}
	}
	if content, _ := json.Marshal(secrets); len(secrets) > 0 {
		job.Sealed = r.service.Vault.Seal(string(content), sealedFor(job))
	}
	return nil
}

// readPEMFiles replaces each ssl.*.location, which is a file in the import directory, by its content.
func (r *run) readPEMFiles(properties map[string]string) error {
	for _, kind := range []string{"ca", "certificate", "key"} {
		name := "property.ssl." + kind
		location, given := properties[name+".location"]
		if !given {
			continue
		}
		if !r.rights.Allows(auth.File, auth.TheSystem) {
			return auth.Denied(auth.File, auth.TheSystem)
		}
		store, key, err := r.store(&plan.FileSet{Path: "file://" + strings.TrimPrefix(location, "FILE:")})
		if err != nil {
			return err
		}
		objects, err := blob.Glob(r.ctx, store, key)
		if err != nil || len(objects) != 1 || objects[0].Size > maxPEMBytes {
			return cmp.Or(err, fault.New(fault.UnknownFile, "%s must name one small file in the import directory", name+".location"))
		}
		file, err := blob.Open(r.ctx, store, objects[0])
		if err != nil {
			return err
		}
		content, err := io.ReadAll(file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		delete(properties, name+".location")
		properties[name+".pem"] = string(content)
	}
	return nil
}
