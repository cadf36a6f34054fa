# A Rack application that parses, renders and hashes, as a small web service does.
require 'erb'
require 'json'
require 'rack'

STOCK = Array.new(200) { |id| { id: id, name: "item #{id}", price: id * 37 % 101, tags: %w[a b] } }
PAGE = ERB.new("<% items.each do |item| %><li><%= ERB::Util.h(item['name']) %>: <%= '%.2f' % item['price'] %></li><% end %>")

class Service
  def call(env)
    limit = Integer(Rack::Request.new(env).params.fetch('limit', 50))
    items = JSON.parse(JSON.generate(STOCK.select { |item| item[:price] < limit })).sort_by { |item| item['price'] }
    [200, { 'content-type' => 'text/html' }, [PAGE.result(binding)]]
  end
end

use Rack::ContentLength
use Rack::ConditionalGet
use Rack::ETag
use Rack::Runtime
run Service.new
