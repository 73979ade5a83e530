package node

import (
	_ "crypto/sha256" // Image digests are valid only if their hash is linked in.
	"fmt"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
)

// pullBackOff is how long ErrImagePull shows before ImagePullBackOff does.
const pullBackOff = time.Second

// pull reports whether the container's image is on the node.
func (c *container) pull(p *pass) bool {
	if c.pulled {
		return true
	}
	image := c.spec.Image
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		message := fmt.Sprintf("Failed to apply default image tag %[1]q: couldn't parse image name %[1]q: %v", image, err)
		if c.wait("InvalidImageName", message) {
			c.warn(p, "InspectFailed", message)
			c.warn(p, "Failed", "Error: InvalidImageName")
		}
		return false
	}
	if !c.script.given {
		c.pulled = true
		return true
	}

	if c.pullBegan.IsZero() {
		c.pullBegan = p.now
		c.note(p, "Pulling", fmt.Sprintf("Pulling image %q", image))
	}
	if !p.reached(c.pullBegan.Add(c.script.pull)) {
		return false
	}
	if failure := c.pullFailure(p, reference.TagNameOnly(named)); failure != "" {
		c.failPull(p, failure)
		return false
	}
	c.pulled = true
	c.note(p, "Pulled", fmt.Sprintf("Successfully pulled image %q in %[2]v (%[2]v including waiting). Image size: 1048576 bytes.", image, c.script.pull))
	return true
}

// pullFailure returns containerd's error for the image, or "".
func (c *container) pullFailure(p *pass, image reference.Named) string {
	prefix := fmt.Sprintf("failed to pull and unpack image %[1]q: failed to resolve reference %[1]q: ", image)
	switch {
	case c.script.private && !p.hasPullSecret():
		return prefix + "pull access denied, repository does not exist or may require authorization: authorization failed: no basic auth credentials"
	case c.script.absent && !p.pushed(c.spec.Image):
		return fmt.Sprintf("rpc error: code = NotFound desc = %s%s: not found", prefix, image)
	case c.script.throttled && !p.pushed(c.spec.Image):
		version := image.String()[len(image.Name())+1:]
		return fmt.Sprintf("%sunexpected status from HEAD request to https://%s/v2/%s/manifests/%s: 429 Too Many Requests",
			prefix, reference.Domain(image), reference.Path(image), version)
	}
	return ""
}

func (c *container) failPull(p *pass, failure string) {
	if c.pullFailed.IsZero() {
		c.pullFailed = p.now
		c.wait("ErrImagePull", failure)
		c.warn(p, "Failed", fmt.Sprintf("Failed to pull image %q: %s", c.spec.Image, failure))
		c.warn(p, "Failed", "Error: ErrImagePull")
	}
	backOff := fmt.Sprintf("Back-off pulling image %q", c.spec.Image)
	if p.reached(c.pullFailed.Add(pullBackOff)) && c.wait("ImagePullBackOff", backOff+": ErrImagePull: "+failure) {
		c.note(p, "BackOff", backOff)
		c.warn(p, "Failed", "Error: ImagePullBackOff")
	}
}

func (p *pass) hasPullSecret() bool {
	var missing []string
	for _, ref := range p.pod.Spec.ImagePullSecrets {
		if _, found := p.keys(source{secret, p.pod.Namespace, ref.Name}); found {
			return true
		}
		missing = append(missing, ref.Name)
	}
	if len(missing) > 0 {
		p.emit("", corev1.EventTypeWarning, "FailedToRetrieveImagePullSecret", fmt.Sprintf(
			"Unable to retrieve some image pull secrets (%s); attempting to pull the image may not succeed.", strings.Join(missing, ", ")))
	}
	return false
}
