package blob

import (
	"context"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/freshetdb/freshet/internal/fault"
)

// MaxParts is the most that an upload may have.
const MaxParts = 10_000

// multipart is S3's own uploads.
type multipart struct {
	client *s3.Client
	name   *string
}

func (b *bucket) Uploads(string) Uploads { return multipart{b.client, b.name} }

func (m multipart) Begin(ctx context.Context, key string, attributes Attributes) (string, error) {
	upload, err := m.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: m.name, Key: &key}, sending(Draft{Attributes: attributes}))
	if err != nil {
		return "", refusal("write", key, err)
	}
	return aws.ToString(upload.UploadId), nil
}

func (m multipart) Find(ctx context.Context, key, id string, withParts bool) (Upload, error) {
	upload, request := Upload{Key: key, ID: id}, &s3.ListPartsInput{Bucket: m.name, Key: &key, UploadId: &id}
	if !withParts {
		request.MaxParts = new(int32(1))
	}
	for range MaxParts {
		page, err := m.client.ListParts(ctx, request)
		if err != nil {
			return upload, refusal("find the upload of", key, err)
		}
		upload.Attributes = Attributes{}.With(Attributes{ChecksumAlgorithm: string(page.ChecksumAlgorithm), ChecksumType: string(page.ChecksumType)})
		for _, p := range page.Parts {
			upload.Parts = append(upload.Parts, Part{aws.ToInt32(p.PartNumber), Object{Size: aws.ToInt64(p.Size), Modified: aws.ToTime(p.LastModified), Attributes: etagOf(p.ETag).With(ChecksumIn(&p))}})
		}
		if request.PartNumberMarker = page.NextPartNumberMarker; !withParts || !aws.ToBool(page.IsTruncated) {
			return upload, nil
		}
	}
	return upload, fault.New(fault.Remote, "the store lists the parts of %s without end", key)
}

// List asks for all, since MinIO takes a prefix for a whole key.
func (m multipart) List(ctx context.Context, prefix string) (uploads []Upload, _ error) {
	const maxPages = 1000
	request := &s3.ListMultipartUploadsInput{Bucket: m.name}
	for range maxPages {
		page, err := m.client.ListMultipartUploads(ctx, request)
		if err != nil {
			return nil, refusal("list", "the uploads", err)
		}
		for _, u := range page.Uploads {
			if strings.HasPrefix(aws.ToString(u.Key), prefix) {
				uploads = append(uploads, Upload{Key: aws.ToString(u.Key), ID: aws.ToString(u.UploadId), Begun: aws.ToTime(u.Initiated)})
			}
		}
		if request.KeyMarker, request.UploadIdMarker = page.NextKeyMarker, page.NextUploadIdMarker; !aws.ToBool(page.IsTruncated) {
			return uploads, nil
		}
	}
	return nil, fault.New(fault.Limit, "the store has more than %d pages of uploads", maxPages)
}

func (m multipart) Add(ctx context.Context, key, id string, number int32, draft Draft) (string, error) {
	sent, err := m.client.UploadPart(ctx, &s3.UploadPartInput{Bucket: m.name, Key: &key, UploadId: &id, PartNumber: &number, Body: draft.Content}, sending(draft))
	if err != nil {
		return "", refusal("write a part of", key, err)
	}
	return etagOf(sent.ETag)[ETag], nil
}

func (m multipart) Complete(ctx context.Context, upload Upload, draft Draft) error {
	parts := make([]types.CompletedPart, len(upload.Parts))
	for i, part := range upload.Parts {
		if parts[i] = (types.CompletedPart{PartNumber: &part.Number, ETag: new(`"` + part.ETag() + `"`)}); upload.Attributes[ChecksumAlgorithm] != "" {
			part.Attributes.PutChecksum(&parts[i])
		}
	}
	request := &s3.CompleteMultipartUploadInput{Bucket: m.name, Key: &upload.Key, UploadId: &upload.ID, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts}}
	if draft.Attributes[ChecksumType] == string(types.ChecksumTypeFullObject) {
		request.ChecksumType = types.ChecksumTypeFullObject
		draft.Attributes.PutChecksum(request)
	}
	_, err := m.client.CompleteMultipartUpload(ctx, request, sending(Draft{Over: draft.Over}))
	return refusal("write", upload.Key, err)
}

func (m multipart) Abort(ctx context.Context, key, id string) error {
	_, err := m.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: m.name, Key: &key, UploadId: &id})
	return refusal("abort the upload of", key, err)
}

func (b *bucket) Parts(ctx context.Context, object Object) (parts []Object, _ error) {
	request := &s3.GetObjectAttributesInput{Bucket: b.name, Key: &object.Key, ObjectAttributes: []types.ObjectAttributes{types.ObjectAttributesObjectParts, types.ObjectAttributesEtag}}
	for range MaxParts {
		page, err := b.client.GetObjectAttributes(ctx, request)
		// Not every store has the call, or allows it. One part is a right answer for any object.
		if err != nil || page.ObjectParts == nil || etagOf(page.ETag)[ETag] != object.ETag() {
			return nil, ctx.Err()
		}
		for _, part := range page.ObjectParts.Parts {
			parts = append(parts, Object{Size: aws.ToInt64(part.Size), Attributes: ChecksumIn(&part)})
		}
		if request.PartNumberMarker = page.ObjectParts.NextPartNumberMarker; !aws.ToBool(page.ObjectParts.IsTruncated) {
			break
		}
	}
	return parts, nil
}

func (b *bucket) putParts(ctx context.Context, key string, draft Draft) (err error) {
	uploads, upload, content := b.Uploads(""), Upload{Key: key}, draft.Content
	if upload.ID, err = uploads.Begin(ctx, key, draft.Attributes.Given(true)); err != nil {
		return err
	}
	size := max(partBytes, content.Size()/MaxParts+1)
	for at := int64(0); at < content.Size() && err == nil; at += size {
		part := Part{Number: int32(len(upload.Parts) + 1), Attributes: Attributes{}}
		part.Attributes[ETag], err = uploads.Add(ctx, key, upload.ID, part.Number, Draft{Content: io.NewSectionReader(content, at, min(size, content.Size()-at))})
		upload.Parts = append(upload.Parts, part)
	}
	if err == nil {
		err = uploads.Complete(ctx, upload, Draft{Over: draft.Over})
	}
	if err != nil {
		_ = uploads.Abort(context.WithoutCancel(ctx), key, upload.ID) // the first failure says more
	}
	return err
}
