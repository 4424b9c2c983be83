<?php

/*
 * Plugin Name: sekali object cache
 * Description: Keeps the object cache in shared memory. Copy this file to wp-content/.
 */

// Unless these declarations are made, WordPress uses its own cache.
if (defined('ABSPATH') && extension_loaded('sekali')) {
    require_once ABSPATH . WPINC . '/class-wp-object-cache.php';

    /** WordPress's own class keeps the request's copies, which it reads hundreds of times. */
    final class Sekali_Object_Cache extends WP_Object_Cache
    {
        private Sekali\Cache $store;
        private string $site;
        /** @var array<array-key, true> */
        private array $local_groups = [];

        public function __construct()
        {
            parent::__construct();
            $this->store = new Sekali\Cache(
                defined('WP_SEKALI_STORE') ? WP_SEKALI_STORE : 'wordpress',
                defined('WP_SEKALI_MAX_SIZE') ? WP_SEKALI_MAX_SIZE : null,
                defined('WP_SEKALI_UPSTREAM') ? WP_SEKALI_UPSTREAM : null,
                defined('WP_SEKALI_UPSTREAM_SECRET') ? WP_SEKALI_UPSTREAM_SECRET : null,
            );
            // Sites that share a user share the store, and must not see each other's values.
            $salt = defined('WP_CACHE_KEY_SALT') ? WP_CACHE_KEY_SALT : '';
            $identity = serialize([DB_HOST, DB_NAME, $GLOBALS['table_prefix'], $salt]);
            $this->site = 'wp-' . DB_NAME . '-' . substr(hash('sha256', $identity), 0, 12);
        }

        public function get(
            mixed $key,
            mixed $group = 'default',
            mixed $force = false,
            mixed &$found = null,
        ): mixed {
            $value = parent::get($key, $group, false, $found);
            if (($found && !$force) || !($fields = $this->fields($key, $group))) {
                return $value;
            }
            $value = $this->store->get($this->site, $fields, $this);
            $found = $value !== $this;
            $found ? parent::set($key, $value, $group) : parent::delete($key, $group);
            return $found ? $value : false;
        }

        public function set(mixed $key, mixed $data, mixed $group = '', mixed $expire = 0): bool
        {
            $writing = $this->writing($key, $group, $expire);
            return parent::set($key, $data, $group)
                && (!$writing || $this->store->put(...$writing, value: $data));
        }

        public function add(mixed $key, mixed $data, mixed $group = '', mixed $expire = 0): bool
        {
            $writing = $this->writing($key, $group, $expire);
            if (!$writing) {
                return parent::add($key, $data, $group);
            }
            if (wp_suspend_cache_addition()) {
                return false;
            }
            $added = $this->store->add(...$writing, value: $data, evictable: true);
            // With the store in trouble, the request still gets its own copy.
            if ($added || $this->store->lastError() !== null) {
                parent::set($key, $data, $group);
            }
            return $added;
        }

        public function replace(mixed $key, mixed $data, mixed $group = '', mixed $expire = 0): bool
        {
            $this->get($key, $group, true, $found);
            return $found && $this->set($key, $data, $group, $expire);
        }

        public function delete(mixed $key, mixed $group = '', mixed $deprecated = false): bool
        {
            $fields = $this->fields($key, $group);
            $found = parent::delete($key, $group);
            return $fields ? $this->store->remove($this->site, $fields) : $found;
        }

        public function incr(mixed $key, mixed $offset = 1, mixed $group = ''): mixed
        {
            $writing = $this->writing($key, $group, 0);
            if (!$writing) {
                return parent::incr($key, $offset, $group);
            }
            $sum = $this->store->increment(...$writing, by: (int) $offset, create: false);
            if ($sum === false) {
                return $this->incr_non_integer($key, (int) $offset, $group);
            }
            if ($sum < 0) {
                $this->store->increment(...$writing, by: -$sum, create: false);
            }
            parent::set($key, max(0, $sum), $group);
            return max(0, $sum);
        }

        public function decr(mixed $key, mixed $offset = 1, mixed $group = ''): mixed
        {
            return $this->incr($key, -(int) $offset, $group);
        }

        public function flush(): bool
        {
            return parent::flush() && $this->store->clear($this->site);
        }

        public function flush_runtime(): bool
        {
            return parent::flush();
        }

        public function flush_group(mixed $group): bool
        {
            return parent::flush_group($group) && $this->store->invalidate("$this->site:$group");
        }

        public function add_non_persistent_groups(mixed $groups): void
        {
            $this->local_groups += array_fill_keys((array) $groups, true);
        }

        /** WordPress also counts from a float, or from anything else as 0. */
        private function incr_non_integer(int|string $key, int $offset, mixed $group): mixed
        {
            $this->get($key, $group, true);
            $sum = parent::incr($key, $offset, $group);
            $left = $this->store->ttl($this->site, $this->fields($key, $group));
            $expire = $left === INF ? 0 : max(1, ceil($left ?? 0));
            return $sum !== false && $this->set($key, $sum, $group, $expire) ? $sum : false;
        }

        /** Null for what stays in the request, and for a key that the parent class refuses. */
        private function fields(mixed $key, mixed $group): ?array
        {
            $group = (string) ($group ?: 'default');
            $is_valid = is_int($key) || (is_string($key) && trim($key) !== '');
            if (!$is_valid || isset($this->local_groups[$group])) {
                return null;
            }
            $blog = isset($this->global_groups[$group]) ? '' : $this->__get('blog_prefix');
            return ['group' => $group, 'blog' => $blog, 'key' => (string) $key];
        }

        /** The arguments that put(), add() and increment() share. An expiry of 0 means never. */
        private function writing(mixed $key, mixed $group, mixed $expire): ?array
        {
            $fields = $this->fields($key, $group);
            $ttl = (int) $expire > 0 ? (int) $expire : null;
            return $fields
                ? [$this->site, $fields, 'ttl' => $ttl, 'tags' => "$this->site:$fields[group]"]
                : null;
        }
    }

    function wp_cache_init(): void
    {
        $GLOBALS['wp_object_cache'] = new Sekali_Object_Cache();
    }

    function wp_cache_close(): bool
    {
        return true;
    }

    function wp_cache_supports(mixed $feature): bool
    {
        $multiple = ['add_multiple', 'set_multiple', 'get_multiple', 'delete_multiple'];
        return in_array($feature, [...$multiple, 'flush_runtime', 'flush_group'], true);
    }

    function wp_cache_add(mixed $key, mixed $data, mixed $group = '', mixed $expire = 0): bool
    {
        return $GLOBALS['wp_object_cache']->add($key, $data, $group, $expire);
    }

    function wp_cache_replace(mixed $key, mixed $data, mixed $group = '', mixed $expire = 0): bool
    {
        return $GLOBALS['wp_object_cache']->replace($key, $data, $group, $expire);
    }

    function wp_cache_set(mixed $key, mixed $data, mixed $group = '', mixed $expire = 0): bool
    {
        return $GLOBALS['wp_object_cache']->set($key, $data, $group, $expire);
    }

    function wp_cache_add_multiple(array $data, mixed $group = '', mixed $expire = 0): array
    {
        return $GLOBALS['wp_object_cache']->add_multiple($data, $group, $expire);
    }

    function wp_cache_set_multiple(array $data, mixed $group = '', mixed $expire = 0): array
    {
        return $GLOBALS['wp_object_cache']->set_multiple($data, $group, $expire);
    }

    function wp_cache_get(
        mixed $key,
        mixed $group = '',
        mixed $force = false,
        mixed &$found = null,
    ): mixed {
        return $GLOBALS['wp_object_cache']->get($key, $group, $force, $found);
    }

    function wp_cache_get_multiple(mixed $keys, mixed $group = '', mixed $force = false): array
    {
        return $GLOBALS['wp_object_cache']->get_multiple($keys, $group, $force);
    }

    function wp_cache_delete(mixed $key, mixed $group = ''): bool
    {
        return $GLOBALS['wp_object_cache']->delete($key, $group);
    }

    function wp_cache_delete_multiple(array $keys, mixed $group = ''): array
    {
        return $GLOBALS['wp_object_cache']->delete_multiple($keys, $group);
    }

    function wp_cache_incr(mixed $key, mixed $offset = 1, mixed $group = ''): mixed
    {
        return $GLOBALS['wp_object_cache']->incr($key, $offset, $group);
    }

    function wp_cache_decr(mixed $key, mixed $offset = 1, mixed $group = ''): mixed
    {
        return $GLOBALS['wp_object_cache']->decr($key, $offset, $group);
    }

    function wp_cache_flush(): bool
    {
        return $GLOBALS['wp_object_cache']->flush();
    }

    function wp_cache_flush_runtime(): bool
    {
        return $GLOBALS['wp_object_cache']->flush_runtime();
    }

    function wp_cache_flush_group(mixed $group): bool
    {
        return $GLOBALS['wp_object_cache']->flush_group($group);
    }

    function wp_cache_add_global_groups(mixed $groups): void
    {
        $GLOBALS['wp_object_cache']->add_global_groups($groups);
    }

    function wp_cache_add_non_persistent_groups(mixed $groups): void
    {
        $GLOBALS['wp_object_cache']->add_non_persistent_groups($groups);
    }

    function wp_cache_switch_to_blog(mixed $blog_id): void
    {
        $GLOBALS['wp_object_cache']->switch_to_blog($blog_id);
    }

    function wp_cache_reset(): void
    {
        $GLOBALS['wp_object_cache']->reset();
    }
}
